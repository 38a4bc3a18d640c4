# @package _global_
# Classifier: MobileNetV2.
defaults: [timm, _self_]

model:
  name: mobilenetv2
  backbone: mobilenetv2_100
