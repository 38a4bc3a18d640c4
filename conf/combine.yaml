defaults: [_hydra, _data, _protocol, _self_]

runs: null # an ensemble's members: runs of any kind, or a sweep's folder
detector: null # with classifier=, a two-stage pipeline in place of an ensemble
classifier: null
leukocyte_class: null # the detector's class that the classifier names, where its role doesn't show it
margin: null # around a cell for the classifier; by default as its training images had it
trust: false # allow a model class from outside the zoo, or an MMDetection config
out: null # a new folder under runs/
