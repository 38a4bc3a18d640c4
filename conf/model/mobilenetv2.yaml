# @package _global_
# Classifier: MobileNetV2.
defaults: [timm, _self_]

model:
  name: mobilenetv2
  backbone: mobilenetv2_100
trainer:
  freeze: 3 # ImageNet's first stages serve as they are, and cost the most to train
