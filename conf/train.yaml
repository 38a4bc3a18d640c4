defaults:
  - _hydra
  - _dataset
  - _protocol
  - _self_
  - trainer: default
  - augment: flips
  - logger: csv
  - model: yolov8n
  - dataset: demo
  - experiment: null

seed: 0
pretrained: null # true on real data, false on synthetic; or a weights file, or a run
image_size: null # the long side; by default it follows the cells' size
batch_size: null # 8, or fewer for images over 640 px
normalise_stain: false
cv: null # a number of folds, or `domain`
out: null # a new folder under runs/
