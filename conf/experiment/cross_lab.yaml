# @package _global_
# A leukocyte classifier meant for other labs' stains and magnifications.
defaults:
  - override /dataset: pbc_subset
  - override /model: dinov2
  - _self_
