defaults: [_data, _self_]

download: true
fold: 1 # which official fold, or which fold of dataset.split_file, validates
