defaults: [_hydra, _self_]

run: ???
source: ??? # a slide, or a folder of slides
mpp: null # the slides' µm per pixel; else as each states it
threshold: null # by default the run's own, from validation
roles: null # {class:role}, over those that the run has stored; only the role mitosis counts
model_mpp: null # the resolution to search at; by default the run's own
overlap: null # of the tiles, in pixels; by default the run's own

region: null # QuPath's GeoJSON of the tumour; for several slides, a folder with <slide>.geojson for each
region_class: null # the class of the annotations to search; by default Tumor, or else those with no class
tumour: null # a patch classifier's run
tumour_class: null # where its class for tumour has an unusual name
tumour_mpp: null # the resolution of its input; by default the detector's
tumour_threshold: 0.5

hotspots: 3
epsilon: null # the weight of the 2 mm² count; by default it only breaks ties
cutoffs: [3.65, 7.3] # mitoses per mm², between scores 1 and 2, and 2 and 3
least_tissue: 1.0 # mm² in the counting circle; with less, there is a count but no score

qc: true # check the slide against the run's training images
engine: auto # openvino, or torch, which uses a GPU
precision: auto # 32, or bf16; by default bf16 where the CPU has it and the run's validation showed no loss
trust: false # allow a model class from outside the zoo, or an MMDetection config
out: null # a new folder under runs/
