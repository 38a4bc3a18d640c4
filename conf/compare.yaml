defaults: [_hydra, _data, _protocol, _self_]

runs: ??? # runs, sweep folders or board entries; the first is the reference
metric: null # ranks them; by default map50, balanced_accuracy, or f1 where hits go by centres
out: null # a new folder under runs/
