# @package _global_
# Classifier: ResNet-18.
defaults: [timm, _self_]

model:
  name: resnet18
  backbone: resnet18
