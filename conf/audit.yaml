defaults:
  - _hydra
  - _dataset
  - _self_
  - dataset: demo
  - dataset@against: null

out: null # a new folder under runs/
