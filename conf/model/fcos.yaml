# @package _global_
# Detector: a light FCOS on a timm backbone.
model:
  name: fcos
  family: zoo.torchvision_detectors.Fcos
  backbone: resnet18
  width: 64
trainer:
  lr: 0.001
  steps: 400
