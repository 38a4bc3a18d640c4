# Your own annotations.xml from CVAT, or its folder: dataset.path=…
defaults: [_base, _self_]

name: cvat
format: cvat
