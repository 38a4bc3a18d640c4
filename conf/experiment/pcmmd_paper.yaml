# @package _global_
# The PCMMD paper's recipe on one fold; for a GPU. It has not been run on PCMMD.
defaults:
  - override /dataset: pcmmd
  - override /model: yolov8n
  - override /augment: mosaic
  - _self_

image_size: 640
batch_size: 32
trainer:
  max_epochs: 300
  optimizer: adam
  lr: 0.01
  pretrained_lr_scale: 1.0
  weight_decay: 0.0005
  start_scale: 1.0
