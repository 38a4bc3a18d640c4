# 1,600 images of `pbc`, equal numbers of each class.
defaults: [pbc, _self_]

name: pbc_subset
folders: [pbc_subset, pbc]
per_class: {train: 200, val: 40, test: 80}
expected_images: 1600
