# Your own folder per class: dataset.path=…
defaults: [_base, _self_]

name: folders
format: folders
