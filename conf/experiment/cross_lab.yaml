# @package _global_
# A leukocyte classifier meant for other labs' stains and magnifications.
defaults:
  - override /dataset: pbc_subset
  - override /model: dinov2
  - _self_

# Chosen on Zheng's first set. A transformer that sees fine texture comes to rely on it, and other labs' optics lack it.
image_size: 70
augment:
  blur: 2.5
trainer:
  steps: 500
  freeze: 0
  pretrained_lr_scale: 0.04
