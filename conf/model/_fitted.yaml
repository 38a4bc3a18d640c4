# @package _global_
# One pass collects the features, and one fit follows.
defaults:
  - override /augment: none
  - _self_

image_size: 224
batch_size: 32
trainer:
  start_scale: 1.0
