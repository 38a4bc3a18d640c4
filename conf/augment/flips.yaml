# Mirror images and other lamps: quickest to learn from.
name: flips
detail: 1 # augment at this multiple of the size, so that zooms stay sharp
lamp: 0.2 # how far from white each channel of the bare slide may lie, in half of the images
mosaic: 0.0 # the chance of a mosaic
stain: 0.0 # the strength of stain augmentation
transforms:
  HorizontalFlip: {p: 0.5}
  VerticalFlip: {p: 0.5}
