# `cells` with other labs' stains, contrast, focus and magnifications.
defaults: [cells, _self_]

name: cross_lab
stain: 0.7
detail: 2
transforms:
  Affine: {scale: [0.8, 2.8]}
  GaussianBlur: {sigma_limit: [0.6, 3.0], p: 0.3}
  RandomGamma: {gamma_limit: [50, 220], p: 0.8}
  ToGray: {p: 0.3}
