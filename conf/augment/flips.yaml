# Mirror images only: quickest to learn from.
name: flips
detail: 1 # augment at this multiple of the size, so that zooms stay sharp
mosaic: 0.0 # the chance of a mosaic
stain: 0.0 # the strength of stain augmentation
transforms:
  HorizontalFlip: {p: 0.5}
  VerticalFlip: {p: 0.5}
