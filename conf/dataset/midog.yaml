# Your own mitoses in MIDOG's JSON: dataset.path=…
defaults: [_base, _self_]

name: midog
format: midog
tile_mpp: 0.455
hit_radius: 7.5
recipe: tiles
