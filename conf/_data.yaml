data_root: ${oc.env:BENCH_DATA,data}
download: true
fold: 1 # which official fold, or which fold of dataset.split_file, validates
out: null # a new folder under runs/
