# `cross_lab` with sharp magnification up to 2.8×, for tight crops of a cell.
defaults: [cross_lab, _self_]

name: any_lab
detail: 2
transforms:
  Affine: {scale: [0.8, 2.8]}
  GaussianBlur: {sigma_limit: [0.6, 3.0]}
