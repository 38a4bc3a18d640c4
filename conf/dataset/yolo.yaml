# Your own YOLO folder or data.yaml: dataset.path=…
defaults: [_base, _self_]

name: yolo
format: yolo
