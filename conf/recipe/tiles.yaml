# @package _global_
# For mitoses on tiles of H&E.
defaults:
  - override /augment: histology
  - _self_

batch_size: 32
trainer:
  steps: 1700
  min_epochs: 4
  start_scale: 0.7
  patience: 20
