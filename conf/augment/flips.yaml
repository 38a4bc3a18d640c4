# Mirror images and other lamps: quickest to learn from.
name: flips
detail: 1 # augment at this multiple of the size, so that zooms stay sharp
lamp: 0.2 # how far from white each channel of the bare slide may lie, in half of the images
mosaic: 0.0 # the chance of a mosaic
eyepiece: 0.0 # for detectors: the chance that only a circle of the photo is shown
stain: 0.0 # the strength of stain augmentation
stain_by_part: 0.0 # for framed leukocytes: the chance that nucleus, cytoplasm and red cells are each stained anew
any_hues: 0.0 # for framed leukocytes: the chance of random hues; if it is set, the others' colours stay as they are
cheap_optics: false # for framed leukocytes: mottling, colour fringes and halos
gamma: 0.0 # how far the logarithm of the camera's gamma may lie from 0
blur: 0.0 # the widest blur, in percent of the image's side, in half of the images
sharpen: 0.0 # the strength of sharpening, in three images of ten
transforms:
  HorizontalFlip: {p: 0.5}
  VerticalFlip: {p: 0.5}
