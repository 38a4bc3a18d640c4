# Your own COCO file or folder: dataset.path=…
defaults: [_base, _self_]

name: coco
format: coco
