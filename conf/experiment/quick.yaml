# @package _global_
# The least time to a good detector on a CPU: YOLOv8n from scratch, with Muon. Chosen on BCCD's validation images.
defaults:
  - override /model: yolov8n
  - override /augment: flips
  - _self_

pretrained: false
image_size: 320
trainer:
  steps: 260
  min_epochs: 9
  gradient_clip: 0
  optimizer: muon
  lr: 0.008
  start_scale: 0.4
  validations: 1
  ema: 0.95
