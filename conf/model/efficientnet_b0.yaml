# @package _global_
# Classifier: EfficientNet-B0.
defaults: [timm, _self_]

model:
  name: efficientnet_b0
  backbone: efficientnet_b0
