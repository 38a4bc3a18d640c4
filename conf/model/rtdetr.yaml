# @package _global_
# Detector: RT-DETRv2 on ResNet-18; needs the transformers extra. Its weights have not been run.
defaults: [transformers, _self_]

model: {name: rtdetr, checkpoint: PekingU/rtdetr_v2_r18vd, data: COCO, licence: Apache-2.0}
