# @package _global_
# Classifier: logistic regression on a frozen timm network's features.
defaults: [_fitted, _self_]

frame_cell: null
model:
  name: linear_probe
  family: zoo.timm_classifier.LinearProbe
  backbone: resnet18
  c: 0.1 # the inverse of the penalty
