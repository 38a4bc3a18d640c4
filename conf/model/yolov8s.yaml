# @package _global_
# Detector: YOLOv8 small. Its COCO weights are AGPL.
defaults: [yolov8n, _self_]

model:
  name: yolov8s
  scale: s
trainer:
  lr: 0.002
