# @package _global_
# Detector: RTMDet-tiny from MMDetection; needs the mmdet extra.
defaults: [mmdet, _self_]

model:
  name: rtmdet_tiny
  config: rtmdet/rtmdet_tiny_8xb32-300e_coco.py
  checkpoint: https://download.openmmlab.com/mmdetection/v3.0/rtmdet/rtmdet_tiny_8xb32-300e_coco/rtmdet_tiny_8xb32-300e_coco_20220902_112414-78e30dcc.pth
trainer:
  lr: 0.002
