# @package _global_
# A leukocyte classifier meant for other labs' stains and magnifications. Chosen on Zheng's first set and Raabin-WBC.
defaults:
  - override /dataset: pbc_subset
  - override /model: dinov2
  - _self_

trainer:
  steps: 300
  freeze: 3
  pretrained_lr_scale: 0.03
  validations: 1
