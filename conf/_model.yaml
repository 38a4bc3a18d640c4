run: ???
classifier: null # a classifier's run: it names the white cells that `run` finds
threshold: null # by default the run's own, from validation
mpp: null # µm per pixel, for a run that works on tiles
roles: null # {class:role}, over those that the run has stored
plasma_class: null # short for giving this class the role plasma_cell
leukocyte_class: null # the class that `classifier` names, where its role doesn't show it
margin: null # around a cell for `classifier`; by default as its training images had it
qc: true # check the photos against the run's training images
engine: auto # openvino, or torch, which uses a GPU
precision: auto # 32, or bf16; by default bf16 where the CPU has it and the run's validation showed no loss
trust: false # allow a model class from outside the zoo, or an MMDetection config
