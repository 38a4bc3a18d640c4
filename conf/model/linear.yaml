# @package _global_
# Classifier: logistic regression on the features of `svm`.
defaults: [_fitted, _self_]

model:
  name: linear
  family: zoo.leukocyte.HandcraftedFeatures
  classifier: linear
  c: 1.0 # the inverse of the penalty
