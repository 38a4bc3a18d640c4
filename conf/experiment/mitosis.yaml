# @package _global_
# A cascade for mitoses that also learns from AMi-Br's 202 cases: a light RetinaNet, confirmed by DINOv2.
defaults:
  - override /dataset: atypia14
  - override /dataset@train_also: ami_br_mosaics
  - override /model: cascade
  - _self_

model:
  classifier: dinov2
  first:
    augment: histology
    batch_size: 32
    model: {backbone: mobilenetv4_conv_small}
    tiles: {per_cell: 3, cell_share: 0.3, hard_share: 0.4}
    trainer: {optimizer: muon, lr: 0.003, max_epochs: 5, start_scale: 0.7, validations: 2, patience: 20}
  second:
    image_size: 98
    trainer: {max_epochs: 1}
