# 351 leukocytes that were cut from BCCD and named: tight, blurred, and some off-centre.
defaults: [_base, _self_]

name: bccd_leukocytes
format: folders
folders: [bccd_leukocytes, BCCD-*/BCCD_cropped]
marker: Basophil/BloodImage_00008_1.jpg
classes: [basophil, eosinophil, lymphocyte, monocyte, neutrophil]
roles: {basophil: white_cell, eosinophil: white_cell, lymphocyte: white_cell, monocyte: white_cell, neutrophil: white_cell}
expected_images: 351
downloads:
  - url: https://github.com/apple2373/BCCD/archive/7751031e.zip
homepage: https://github.com/apple2373/BCCD (its folder BCCD_cropped)
credit: The BCCD dataset, cut out and named by Tsutsui et al. (ICASSP 2023)
licence: MIT
