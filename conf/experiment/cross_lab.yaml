# @package _global_
# A leukocyte classifier meant for other labs' stains and magnifications.
defaults:
  - override /dataset: pbc_subset
  - override /model: mobilenetv2
  - override /augment: cross_lab
  - _self_

image_size: 128
normalise_stain: true
trainer:
  steps: 480
