defaults:
  - _hydra
  - _dataset
  - _protocol
  - _self_
  - dataset: ???

run: ???
split: auto # the dataset's own test split if it has one, else all images; or `test`, or `all`
class_map: null # {old:new,other:null} renames, merges or ignores classes, of the run and of the dataset
trust: false # allow a model class from outside the zoo, or an MMDetection config
out: null # a new folder under runs/
