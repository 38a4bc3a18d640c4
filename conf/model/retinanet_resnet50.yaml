# @package _global_
# Detector: torchvision's standard RetinaNet with its COCO weights; for a GPU.
model:
  name: retinanet_resnet50
  family: zoo.torchvision_detectors.Standard
  architecture: retinanet_resnet50_fpn_v2
trainer:
  lr: 0.0002
