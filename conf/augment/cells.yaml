# For one cell an image: any rotation, and small changes of magnification and light.
defaults: [flips, _self_]

name: cells
sharpen: 1.0 # turning blurs, and a model that saw only that would fail on sharp files
transforms:
  Affine: {scale: [0.9, 1.3], keep_ratio: true, rotate: [-180, 180], translate_percent: [-0.04, 0.04], border_mode: 4, p: 0.9}
  RandomBrightnessContrast: {brightness_limit: 0.1, contrast_limit: 0.15, p: 0.5}
