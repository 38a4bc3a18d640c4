# @package _global_
# Detector: a light Faster R-CNN on a timm backbone.
model:
  name: faster_rcnn
  family: zoo.torchvision_detectors.FasterRcnn
  backbone: resnet18
  width: 64
  anchor_sizes: null # fitted to the training cells
  anchor_ratios: null
trainer:
  lr: 0.001
  steps: 310
