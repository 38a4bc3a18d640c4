# @package _global_
# Classifier: an ensemble of SVMs on features of the nucleus and cytoplasm.
defaults: [_fitted, _self_]

model:
  name: svm
  family: zoo.leukocyte.HandcraftedFeatures
  classifier: svm
  members: 7
  feature_share: 0.6
  c: 10.0
  gamma: 0.5 # times one over the number of features
