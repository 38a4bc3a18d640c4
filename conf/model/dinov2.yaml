# @package _global_
# Classifier: DINOv2-small, with its last eight blocks tuned.
defaults: [timm, _self_]

model:
  name: dinov2
  backbone:
    name: vit_small_patch14_dinov2.lvd142m
    data: LVD-142M, natural images with no labels
image_size: 98 # a multiple of its 14 px patches
trainer:
  steps: 250
  lr: 0.001
  pretrained_lr_scale: 0.06
  freeze: 5
  gradient_clip: 1.0
