# Myeloma marrow smears: plasma cells in 497 images. No download.
defaults: [_base, _self_]

name: segpc
format: yolo # a 512 px copy with boxes around the published masks
folders: [segpc]
marker: data.yaml
expected_images: 497
homepage: https://doi.org/10.21227/7np1-2q42 (as masks; convert them to YOLO boxes)
credit: Gupta et al., SegPC-2021
licence: CC BY-NC-SA 4.0
