# Blood smears: red cells, white cells and platelets in 364 images.
defaults: [_base, _self_]

name: bccd
format: voc
folders: [bccd, BCCD_Dataset*]
marker: ImageSets/Main/test.txt
classes: [RBC, WBC, Platelets]
roles: {RBC: red_cell, WBC: white_cell, Platelets: platelet}
expected_images: 364
downloads:
  - url: https://github.com/Shenggan/BCCD_Dataset/archive/d272fb14.zip
homepage: https://github.com/Shenggan/BCCD_Dataset
credit: The BCCD dataset, github.com/Shenggan/BCCD_Dataset
licence: MIT
