# @package _global_
# Classifier: a linear head on H-optimus-0, for histology; gated. It has not been run.
defaults: [dinov2, _self_]

model:
  name: h_optimus
  backbone: {name: "hf-hub:bioptimus/H-optimus-0", options: {init_values: 1.0e-5}, gated: true, licence: Apache-2.0, data: "500,000 private H&E slides"}
image_size: 224
trainer: {freeze: all}
