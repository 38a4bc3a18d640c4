path: null
classes: null # else as the files name them
class_map: null # {old:new,other:null} renames, merges or ignores classes
roles: null # {class:role}: plasma_cell, white_cell, nucleated_cell, red_cell, platelet, mitosis or other
recipe: null # the file of conf/recipe with the training keys that suit this data
orientation: shown # or `stored`, if the labels ignore the EXIF rotation
metadata: null # a CSV with file, patient, lab and diagnosis columns
sources: null # a table that names the dataset which each file was drawn from; those are its labs
pattern: null # a regular expression on file names, such as (?P<patient>[^_]+)_
domain: null # keep one lab or scanner
crops: false # classify the labelled cells
mosaic_box: null # lay crops of one cell together for a detector, with a box of this many pixels on each centre
mpp: null # the images' µm per pixel; else as each TIFF states it
tile_mpp: null # train and predict on tiles at this resolution, in place of whole images
hit_radius: null # in µm: precision, recall and F1 then go by the distance of the centres
val_groups: [] # with test_groups, a split by patient or case
test_groups: []
fold: ${fold}
split_file: null # another run's split.json
split_seed: 0 # apart from `seed`, so that seeds share a test set
val_share: 0.15
test_share: 0.2
