# @package _global_
# The recipe of zoo:blood's detector, which finds each photo's scale.
defaults:
  - override /dataset: txl_pbc
  - override /model: yolov8n
  - _self_

dataset:
  class_map: {Platelets: platelet}
pretrained: false
cell_size: 28
augment:
  eyepiece: 0.0
  blur: 0.5
  transforms:
    Affine: {p: 0.0} # its fields come at every scale already
    Transpose: {p: 0.5}
trainer:
  max_epochs: 22
  start_scale: 0.6
  validations: 1
  ema: 0.995
