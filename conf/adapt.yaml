defaults:
  - _hydra
  - _dataset
  - _protocol
  - dataset: ???
  - augment@detector.augment: microscopy
  - augment@classifier.augment: flips
  - _self_

run: ???
folds: 3 # of the cross-validation; fewer where there are fewer patients
metric: null # by which the new model must beat the old; by default as in training
detector:
  steps: 80
  batch_size: 4
  lr: 0.0003
  freeze: 2 # the backbone's first stages
  parent_share: 0.3 # the new weights are moved this far back towards the old
  seed: ${seed}
classifier:
  steps: 80
  batch_size: 4
  lr: 0.0003
  freeze: 2
  parent_share: 0.3
  seed: ${seed}
seed: 0
trust: false # allow a model class from outside the zoo, or an MMDetection config
out: null # a new folder under runs/
