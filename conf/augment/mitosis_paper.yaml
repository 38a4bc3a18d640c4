# The mitosis paper's: colour jitter, cutout, blur and geometry. It gives no strengths; these are ours.
defaults: [flips, _self_]

name: mitosis_paper
lamp: 0.0
transforms:
  Transpose: {p: 0.5}
  ColorJitter: {brightness: 0.2, contrast: 0.2, saturation: 0.3, hue: 0.05, p: 0.8}
  GaussianBlur: {sigma_limit: [0.3, 1.0], p: 0.2}
  CoarseDropout: {num_holes_range: [1, 3], hole_height_range: [4, 10], hole_width_range: [4, 10], p: 0.3}
