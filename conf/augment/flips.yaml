# Mirror images and other lamps: quickest to learn from.
name: flips
detail: 1 # augment at this multiple of the size, so that zooms stay sharp
lamp: 0.25 # how far each channel of the lamp may vary
mosaic: 0.0 # the chance of a mosaic
stain: 0.0 # the strength of stain augmentation
transforms:
  HorizontalFlip: {p: 0.5}
  VerticalFlip: {p: 0.5}
