# No augmentation.
name: none
