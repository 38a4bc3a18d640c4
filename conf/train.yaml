# Later entries win over earlier ones, and what is typed wins over all.
defaults:
  - _hydra
  - _dataset
  - _protocol
  - _self_
  - trainer: default
  - augment: other_labs
  - logger: csv
  - model: yolov8n
  - dataset: demo
  - dataset@train_also: null # a further dataset, for training alone
  - recipe: null # by default the one that the dataset names
  - experiment: null

seed: 0
pretrained: null # true on real data, false on synthetic; or a weights file, or a run
image_size: null # the long side; by default it follows the cells' size
batch_size: null # 8, or fewer for images over 640 px
metric: null # ranks epochs, sweeps and searches; by default map50, balanced_accuracy, or f1 where hits go by centres
balance: true # draw rare classes more often
correct_lamp: null # bring every image's bare slide to one colour; by default wherever there is one, so not on tissue
normalise_stain: false
frame_cell: null # a classifier sees a square around the nucleus, standardised; by default where it names leukocytes
centre_crop: 1.0 # a classifier sees this share of each side, around the middle; for a small cell in a wide patch
cell_size: null # a detector finds each photo's scale, and brings its commonest cells to this many pixels
deployable: true # also store model.onnx and the quality reference, which `predict`, `slide` and `serve` use
tiles: # where dataset.tile_mpp is set; image_size is then the side of the tiles that it predicts on
  side: 128 # of the training tiles, at most image_size; small ones hold more cells for their cost
  overlap: null # in pixels; by default one and a half cells
  per_cell: 12 # tiles in an epoch, per labelled cell
  cell_share: 0.5 # of the tiles are drawn around a cell
  hard_share: 0.3 # around a hard negative; the rest lie anywhere
  hard_negatives: true # use those that the labels list
  mine_at: [0.3, 0.6] # the shares of the training after which the model's own false alarms join them
  zoom: 0.1
cv: null # a number of folds, or `domain`
out: null # a new folder under runs/
