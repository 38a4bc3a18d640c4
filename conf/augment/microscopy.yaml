# Flips, and small changes of magnification, light, colour and focus.
defaults: [flips, _self_]

name: microscopy
transforms:
  Affine: {scale: [0.85, 1.18], keep_ratio: true, translate_percent: [-0.06, 0.06], fill: 114, p: 0.7}
  RandomBrightnessContrast: {brightness_limit: 0.1, contrast_limit: 0.15, p: 0.5}
  HueSaturationValue: {hue_shift_limit: 4, sat_shift_limit: 15, val_shift_limit: 0, p: 0.5}
  GaussianBlur: {sigma_limit: [0.3, 1.0], p: 0.15}
