# @package _global_
# Detector: YOLOv8 medium. Its COCO weights are AGPL.
defaults: [yolov8n, _self_]

model:
  name: yolov8m
  scale: m
trainer:
  lr: 0.002
