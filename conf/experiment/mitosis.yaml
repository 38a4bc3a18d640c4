# @package _global_
# A mitosis detector for a CPU that also learns from AMi-Br's 202 cases.
defaults:
  - override /dataset: atypia14
  - override /dataset@train_also: ami_br_mosaics
  - override /model: yolo_timm
  - override /augment: histology
  - _self_

model:
  backbone: mobilenetv4_conv_small
batch_size: 32
augment:
  stain: 0.5
tiles:
  side: 96
  per_cell: 1.5
  cell_share: 0.4
trainer:
  max_epochs: 6
  optimizer: muon
  lr: 0.003
  start_scale: 1.0
  validations: 1
