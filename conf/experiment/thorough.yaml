# @package _global_
# A long recipe for the best score of any network; for a GPU. Small cells also gain from a larger image_size.
batch_size: 32
trainer:
  steps: 1500
  min_epochs: 15
  ema: 0.995
  patience: 20
  freeze: 0
  start_scale: 1.0
