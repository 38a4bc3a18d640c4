# @package _global_
# Detector: torchvision's standard Faster R-CNN with its COCO weights; for a GPU.
model:
  name: faster_rcnn_resnet50
  family: zoo.torchvision_detectors.Standard
  architecture: fasterrcnn_resnet50_fpn_v2
trainer:
  lr: 0.0002
