defaults:
  - _hydra
  - _dataset
  - _self_
  - dataset: null # whose features to write; by default the run's own

run: ???
features: false # write a classifier's features of each image, in place of its graph
trust: false # allow a model class from outside the zoo
out: null # a new folder under runs/; or the run's own
