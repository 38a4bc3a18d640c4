# All 17,092 images of PBC, with immature granulocytes, erythroblasts and platelets. Split by image.
defaults: [_base, _self_]

name: pbc_all
format: folders
folders: [pbc_all, pbc]
marker: erythroblast/ERB_10157.jpg
class_map: {ig: immature granulocyte}
roles:
  basophil: white_cell
  eosinophil: white_cell
  lymphocyte: white_cell
  monocyte: white_cell
  neutrophil: white_cell
  ig: white_cell
  erythroblast: nucleated_cell
  platelet: platelet
val_share: 0.04
test_share: 0.08
expected_images: 17092
downloads:
  - url: https://data.mendeley.com/public-api/zip/snkd93bnjr/download/1
homepage: https://data.mendeley.com/datasets/snkd93bnjr/1
credit: Acevedo et al. 2020
licence: CC BY 4.0 as reported
