# @package _global_
# Enough for the synthetic smears. In so few steps, only Muon learns them well enough to hold under any lamp.
defaults:
  - override /augment: flips
  - _self_

image_size: 384
trainer:
  max_epochs: 12
  optimizer: muon
  lr: 0.008
  ema: 0.95
