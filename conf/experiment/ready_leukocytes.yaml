# @package _global_
# The recipe of zoo:leukocytes.
defaults:
  - override /dataset: joined
  - override /model: mobilenetv2
  - _self_

dataset:
  parts: [pbc_all, txl_raabin, bccd_leukocytes]
augment:
  any_hues: 0.0
  cheap_optics: false
  transforms:
    Affine: {scale: [0.85, 1.9]}
trainer:
  max_epochs: 6
  freeze: 2
  start_scale: 1.0
  validations: 1
  ema: 0.998
