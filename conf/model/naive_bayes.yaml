# @package _global_
# Classifier: Gaussian naive Bayes on the features of `svm`.
defaults: [_fitted, _self_]

model:
  name: naive_bayes
  family: zoo.leukocyte.HandcraftedFeatures
  classifier: naive_bayes
