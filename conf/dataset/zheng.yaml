# Leukocytes from two other labs: 300 in set1 and 100 in set2.
defaults: [_base, _self_]

name: zheng
format: zheng
folders: [zheng_wbc, segmentation_WBC*]
marker: Class Labels of Dataset 1.csv
classes: [basophil, eosinophil, lymphocyte, monocyte, neutrophil]
roles: {basophil: white_cell, eosinophil: white_cell, lymphocyte: white_cell, monocyte: white_cell, neutrophil: white_cell}
expected_images: 400
downloads:
  - url: https://github.com/zxaoyou/segmentation_WBC/archive/fa9c0162.zip
homepage: https://github.com/zxaoyou/segmentation_WBC
credit: Zheng et al., Micron 2018; its authors warn that the classes are unverified
licence: GPL-3.0
