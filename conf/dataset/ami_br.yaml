# 3,720 mitoses of 202 breast cancers, atypical or normal. Split by case.
defaults: [csv, _self_]

name: ami_br
folders: [ami_br, AMi-Br*]
marker: AMI-BR.csv
recipe: {centre_crop: 0.56} # a mitosis spans about a third of its patch
columns: {file: "{dataset}_{uid}.png", label: majority_atypical, patient: "{dataset}_{slide}", lab: dataset}
class_map: {"False": normal, "True": atypical}
expected_images: 3720
downloads:
  - url: https://github.com/DeepMicroscopy/AMi-Br/archive/20a217b3.zip
homepage: https://github.com/DeepMicroscopy/AMi-Br
credit: Bertram et al., BVM 2025, on the images of MIDOG 2021 and TUPAC16
licence: none is stated
