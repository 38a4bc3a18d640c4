defaults: [_hydra, _model, _self_]

source: ??? # a photo, a folder, or a folder of patients
labels: null # yolo or coco (csv for a classifier): makes out a dataset, to correct and then `adapt` to
overlays: true
out: null # a new folder under runs/
