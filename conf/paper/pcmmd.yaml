# @package _global_
# Plasma cells in marrow: five folds, ten patients, and the call at 10%.
defaults:
  - override /dataset: pcmmd
  - override /experiment: pcmmd_paper
  - _self_

protocol:
  version: 1 # one threshold for both classes, as in the paper
paper:
  name: pcmmd
  title: "PCMMD: plasma cells for multiple myeloma diagnosis (Andrade et al. 2025)"
  procedure: patients
  reported:
    five_fold_f1: 0.78
    f1: 0.84
    threshold: 0.532
    map50: 0.935
    right_calls: 9
    confusion: [[381, 7, 71], [37, 1378, 152]] # true by predicted; the last column is misses
    counts: # Table 3: predicted plasma and other cells
      "01": [77, 118]
      "02": [82, 122]
      "03": [76, 124]
      "04": [71, 99]
      "05": [70, 108]
      "06": [18, 197]
      "07": [26, 208]
      "08": [15, 238]
      "09": [15, 208]
      "10": [14, 197]
  options:
    cells: 5572 # labelled in the release
    least_photo_side: 1900
    notes:
      - The paper names IoU 0.7, but its tool matches F1 at 0.5, so its F1 stands in that row. Its 71 and 152 "false detections" are misses.
      - The official folds divide bursts of photos, and each fold's epoch is chosen on that fold, so five-fold figures are optimistic.
      - The values of the paper's Tables 2 and 4 are not known here.
