# @package _global_
# Detector: YOLOv8 medium. Its COCO weights are AGPL.
defaults: [yolov8n, _self_]

model:
  name: yolov8m
  scale: m
trainer:
  lr: 0.002
  optimizer: auto
  steps: 900
  start_scale: 0.4
  ema: 0.98
