# @package _global_
# Detector: YOLOv8 nano. Its COCO weights are AGPL.
model:
  name: yolov8n
  family: zoo.yolo.YoloV8
  scale: n
  nms_iou: 0.6
trainer:
  pretrained_lr_scale: 0.25
  optimizer: auto
  steps: 900
  start_scale: 0.4
  ema: 0.98
