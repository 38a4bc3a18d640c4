# Blood smears from four sources: three classes in 1,260 images.
defaults: [_base, _self_]

name: txl_pbc
format: yolo
folders: [txl_pbc, TXL-PBC_Dataset*]
marker: data.yaml
sources: metadata_file.xlsx
roles: {WBC: white_cell, RBC: red_cell, Platelets: platelet}
expected_images: 1260
downloads:
  - url: https://github.com/lugan113/TXL-PBC_Dataset/archive/5dcb1206.zip
homepage: https://github.com/lugan113/TXL-PBC_Dataset
credit: Gan, Li and Wang, Scientific Data 12:1694
licence: MIT
