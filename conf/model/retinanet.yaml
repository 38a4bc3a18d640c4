# @package _global_
# Detector: a light RetinaNet on a timm backbone.
model:
  name: retinanet
  family: zoo.torchvision_detectors.RetinaNet
  backbone: resnet18
  width: 64
  anchor_sizes: null # fitted to the training cells
  anchor_ratios: null
trainer:
  lr: 0.001
  steps: 400
