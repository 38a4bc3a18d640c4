# @package _global_
# The recipe of zoo:leukocytes.
defaults:
  - override /dataset: joined
  - override /model: mobilenetv2
  - _self_

dataset:
  parts: [pbc_all, bccd_leukocytes]
trainer:
  max_epochs: 6
  freeze: 2
  start_scale: 1.0
  validations: 2
  ema: 0.998
