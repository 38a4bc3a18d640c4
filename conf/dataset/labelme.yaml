# Your own LabelMe or AnyLabeling folder, with a JSON file for each image: dataset.path=…
defaults: [_base, _self_]

name: labelme
format: labelme
