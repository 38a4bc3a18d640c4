# @package _global_
# A leukocyte classifier meant for other labs' stains and magnifications.
defaults:
  - override /dataset: pbc_subset
  - override /model: mobilenetv2
  - override /augment: cross_lab
  - _self_

trainer:
  steps: 480
