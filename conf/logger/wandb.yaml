# Also Weights & Biases: metrics, config and example images.
name: wandb
project: cellbench
entity: null
offline: false
