# @package _global_
# Detector: DETR on ResNet-50; needs the transformers extra.
defaults: [transformers, _self_]

model: {name: detr, checkpoint: facebook/detr-resnet-50, data: COCO, licence: Apache-2.0}
