# @package _global_
# Detector: any MMDetection box detector, by model.config=…; needs the mmdet extra.
model:
  name: mmdet
  family: zoo.mmdetection.MMDetector
  config: retinanet/retinanet_r18_fpn_1x_coco.py # a file, or one that MMDetection ships
  checkpoint: null # the URL that pretrained=true takes
trainer:
  lr: 0.0005
  steps: 400
