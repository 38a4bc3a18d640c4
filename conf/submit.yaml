defaults:
  - _hydra
  - _dataset
  - _self_
  - dataset: null

name: ???
run: null # a run, or [a,b,c] or a sweep folder for its seeds
boards: leaderboards
board: null # by default the dataset's name; a missing board is started
replace: false
trust: false # timing the model loads it
licence: null # of the weights; by default that of the pretrained ones
pretraining: null

# For another tool's predictions:
predictions: null
val_predictions: null
first_class_id: null
image_ids: null
box_format: null
command: null
hardware: null
parameters: null
training_seconds: null
latency_ms: null
