# @package _global_
# Detector: D-FINE small; needs the transformers extra. Its weights have not been run.
defaults: [transformers, _self_]

model: {name: dfine, checkpoint: ustc-community/dfine-small-coco, data: COCO, licence: Apache-2.0}
