# `cells` with other labs' stains, magnifications and focus.
defaults: [cells, _self_]

name: cross_lab
stain: 0.5
transforms:
  Affine: {scale: [0.8, 2.0]}
  GaussianBlur: {sigma_limit: [0.3, 1.5], p: 0.3}
