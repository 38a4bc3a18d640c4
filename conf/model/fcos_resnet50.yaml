# @package _global_
# Detector: torchvision's standard FCOS with its COCO weights; for a GPU.
model:
  name: fcos_resnet50
  family: zoo.torchvision_detectors.Standard
  architecture: fcos_resnet50_fpn
trainer:
  lr: 0.0002
