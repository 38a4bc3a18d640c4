# For one cell an image: any rotation, and other labs' stains, contrast, focus and framing.
defaults: [flips, _self_]

name: cells
stain: 0.5
stain_by_part: 0.6
any_hues: 0.7
cheap_optics: true
gamma: 0.5
blur: 2.0
sharpen: 1.0
transforms:
  Affine: {scale: [0.8, 1.5], keep_ratio: true, rotate: [-180, 180], translate_percent: [-0.08, 0.08], border_mode: 4, p: 1.0}
