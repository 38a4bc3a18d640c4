# Five leukocyte classes in 10,298 images, in WBCAtt's split.
defaults: [_base, _self_]

name: pbc
format: wbcatt
folders: [pbc]
marker: pbc_attr_v1_train.csv
classes: [basophil, eosinophil, lymphocyte, monocyte, neutrophil]
roles: {basophil: white_cell, eosinophil: white_cell, lymphocyte: white_cell, monocyte: white_cell, neutrophil: white_cell}
expected_images: 10298
downloads:
  - url: https://data.mendeley.com/public-api/zip/snkd93bnjr/download/1
  - url: https://raw.githubusercontent.com/apple2373/wbcatt/ad255b80/submission/pbc_attr_v1_train.csv
    save_as: pbc_attr_v1_train.csv
  - url: https://raw.githubusercontent.com/apple2373/wbcatt/ad255b80/submission/pbc_attr_v1_val.csv
    save_as: pbc_attr_v1_val.csv
  - url: https://raw.githubusercontent.com/apple2373/wbcatt/ad255b80/submission/pbc_attr_v1_test.csv
    save_as: pbc_attr_v1_test.csv
homepage: https://data.mendeley.com/datasets/snkd93bnjr/1, with the three CSV files of github.com/apple2373/wbcatt,
credit: Acevedo et al. 2020; split by Tsutsui et al. (WBCAtt)
licence: CC BY 4.0 as reported; the split is MIT
