# @package _global_
# A long recipe for the best score of any network; for a GPU.
trainer:
  steps: 12000
  min_epochs: 50
  ema: 0.999
  patience: 20
  freeze: 0
  start_scale: 1.0
