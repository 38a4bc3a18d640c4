# Your own labels in whichever known format they are: dataset.path=…
defaults: [_base, _self_]

name: auto
format: auto
