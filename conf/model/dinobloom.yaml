# @package _global_
# Classifier: DinoBloom-S, for blood and marrow cells. It has not been run.
defaults: [dinov2, _self_]

model:
  name: dinobloom
  backbone: {name: "hf-hub:1aurent/vit_small_patch14_224.dinobloom", licence: CC BY 4.0, data: "13 public blood and marrow sets, with Raabin-WBC; PBC was held out"}
image_size: 224
