# Your own Pascal VOC folder: dataset.path=…
defaults: [_base, _self_]

name: voc
format: voc
