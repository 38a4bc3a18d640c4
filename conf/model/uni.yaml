# @package _global_
# Classifier: a linear head on UNI, for histology; gated. It has not been run.
defaults: [dinov2, _self_]

model:
  name: uni
  backbone: {name: "hf-hub:MahmoodLab/UNI", options: {init_values: 1.0e-5}, gated: true, licence: CC BY-NC-ND 4.0, data: "Mass-100K, private H&E slides"}
image_size: 224
trainer: {freeze: all}
