# @package _global_
# Classifier: a linear head on Virchow's class token, for histology; gated. It has not been run.
defaults: [dinov2, _self_]

model:
  name: virchow
  backbone: {name: "hf-hub:paige-ai/Virchow", options: {mlp_layer: SwiGLUPacked, act_layer: silu, global_pool: token}, gated: true, licence: Apache-2.0, data: "1.5 million private H&E slides"}
image_size: 224
trainer: {freeze: all}
