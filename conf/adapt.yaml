defaults:
  - _hydra
  - _dataset
  - _protocol
  - dataset: ???
  - augment@detector.augment: flips
  - augment@classifier.augment: flips
  - _self_

run: ???
folds: 3 # of the cross-validation; fewer where there are fewer patients
metric: null # by which the new model must beat the old; by default as in training
rehearse: true # a detector also goes over images that it learnt from before, if they are at hand
detector:
  steps: 70 # for each fold; more where that would not show every image twice
  batch_size: 2
  lr: 0.001
  freeze: 2 # the backbone's first stages
  augment: {lamp: 0.0}
  seed: ${seed}
classifier:
  steps: 50 # with 0, only its last layer is fitted
  batch_size: 8
  lr: 0.0004
  freeze: 2
  augment:
    lamp: 0.0
    transforms:
      Affine: {scale: [0.9, 1.1], keep_ratio: true, rotate: [-180, 180], translate_percent: [-0.05, 0.05], border_mode: 4, p: 0.8}
  seed: ${seed}
seed: 0
trust: false # allow a model class from outside the zoo, or an MMDetection config
out: null # a new folder under runs/
