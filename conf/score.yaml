defaults:
  - _hydra
  - _dataset
  - _protocol
  - _self_
  - dataset: null

predictions: ???
truth: null # a COCO file, in place of dataset=
val_predictions: null # the threshold is chosen on these
val_truth: null
threshold: null # else from validation, else 0.5
split: test # of the dataset: test, val or all
first_class_id: null # whether category ids count a dataset's classes from 0 or from 1
image_ids: null # `stems` if a numeric image_id is the file's name, not the truth's id
box_format: null # xyxy or cxcywh, if bbox is not COCO's xywh
out: null # a new folder under runs/
