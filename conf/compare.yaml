defaults: [_hydra, _data, _protocol, _self_]

runs: ??? # runs, sweep folders or board entries; the first is the reference
out: null # a new folder under runs/
