# @package _global_
# Classifier: any timm network, by model.backbone=…
defaults:
  - override /augment: cells
  - _self_

model:
  name: ${oc.select:.backbone.name,${.backbone}}
  family: zoo.timm_classifier.TimmClassifier
  backbone: resnet18
  label_smoothing: 0.05
batch_size: 32
trainer:
  steps: 640
  min_epochs: 5
  lr: 0.001
  start_scale: 0.6
