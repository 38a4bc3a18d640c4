# `microscopy` on four fields joined into one; for long detector runs.
defaults: [microscopy, _self_]

name: mosaic
mosaic: 0.7
