# For one cell an image: any rotation, and small changes of magnification and light.
defaults: [flips, _self_]

name: cells
transforms:
  Affine: {scale: [0.9, 1.3], keep_ratio: true, rotate: [-180, 180], translate_percent: [-0.04, 0.04], border_mode: 4, p: 0.9}
  RandomBrightnessContrast: {brightness_limit: 0.1, contrast_limit: 0.15, p: 0.5}
  # Turning blurs, and so does decoding a JPEG at a reduced size; a model that saw only that would fail on sharp files.
  UnsharpMask: {blur_limit: [3, 3], sigma_limit: 0.8, alpha: [0.3, 1.0], threshold: 0, p: 0.5}
