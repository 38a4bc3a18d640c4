# @package _global_
# One pass collects the features, and one fit follows.
defaults:
  - override /augment: none
  - _self_

image_size: 224
frame_cell: false # the cell's size is one of the features
batch_size: 32
trainer:
  start_scale: 1.0
