protocol:
  version: 2 # 1 chooses one threshold for all classes
  iou: 0.5 # for precision, recall and F1
  score_floor: 0.001
  resamples: 1000 # for the intervals; 0 leaves them out
