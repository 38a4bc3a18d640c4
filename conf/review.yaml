defaults: [_hydra, _self_]

source: ??? # the out= of `predict`, or one slide's folder from `slide`
originals: null # where the photos or the slide are now, if they have moved since
port: 8001 # on this computer only
