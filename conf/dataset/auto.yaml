# Your own labels in whichever known format they are: dataset.path=…
defaults: [csv, _self_]

name: auto
format: auto
