# For tiles of H&E: any quarter turn or mirror, other labs' stains, and another scanner's focus.
defaults: [flips, _self_]

name: histology
lamp: 0.0
stain: 0.4
transforms:
  Transpose: {p: 0.5}
  GaussianBlur: {sigma_limit: [0.3, 1.0], p: 0.2}
