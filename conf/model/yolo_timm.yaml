# @package _global_
# Detector: the YOLO neck and head on a pretrained timm backbone; no AGPL weights.
model:
  name: yolo_timm
  family: zoo.yolo.YoloTimm
  backbone: resnet18
  scale: n
  nms_iou: 0.6
trainer:
  lr: 0.002
  pretrained_lr_scale: 0.5
  steps: 400
