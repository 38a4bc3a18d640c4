# Flips, and other labs' stains, light, focus, magnification and eyepieces.
defaults: [flips, _self_]

name: other_labs
eyepiece: 0.2
stain: 0.9
blur: 0.3
sharpen: 1.0
transforms:
  Affine: {scale: [0.75, 1.6], keep_ratio: true, translate_percent: [-0.1, 0.1], fill: 114, p: 0.6}
