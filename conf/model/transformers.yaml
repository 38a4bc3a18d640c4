# @package _global_
# Detector: any of Hugging Face's, by model.checkpoint=…; needs the transformers extra.
model:
  name: transformers
  family: zoo.huggingface.TransformersDetector
  checkpoint: facebook/detr-resnet-50 # a name on the hub, or a local folder
  config: null # keys that replace those of its config, such as {num_queries:300}
  data: null # what it was trained on
  licence: null
trainer:
  lr: 0.0002
  pretrained_lr_scale: 0.1
  weight_decay: 0.0001
  gradient_clip: 0.1
  steps: 2000
  start_scale: 1.0
