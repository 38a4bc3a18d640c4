# @package _global_
# Enough for the synthetic smears.
trainer:
  max_epochs: 12
