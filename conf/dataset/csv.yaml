# Your own table of classes or boxes, as CSV or .xlsx: dataset.path=…
defaults: [_base, _self_]

name: csv
format: csv
images: null # the folder that holds them at any depth; by default the table's
columns: # headings that it doesn't know by itself; or templates, such as {dataset}_{uid}.png
  file: null
  label: null
  patient: null
  lab: null
  diagnosis: null
  split: null
  x1: null
  y1: null
  x2: null
  y2: null
  x: null # with y, width and height: the top left corner
  y: null
  x_center: null
  y_center: null
  width: null
  height: null
