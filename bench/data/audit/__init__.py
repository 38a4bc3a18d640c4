"""What is wrong with a dataset, before any training."""
