# MIDOG++: 11,937 mitoses in 503 tumours of seven types, in the official split. 65 GB.
defaults: [midog, _self_]

name: midogpp
folders: [midogpp, MIDOGpp*]
marker: datasets_xvalidation.csv
domains: tumour # or scanner
image_mm2: 2.0
expected_images: 503
download_size: 65 GB
downloads:
  - url: https://raw.githubusercontent.com/DeepMicroscopy/MIDOGpp/9f7c2a6/databases/MIDOG%2B%2B.json
    save_as: MIDOG++.json
  - url: https://raw.githubusercontent.com/DeepMicroscopy/MIDOGpp/9f7c2a6/datasets_xvalidation.csv
    save_as: datasets_xvalidation.csv
  - url: https://raw.githubusercontent.com/DeepMicroscopy/MIDOGpp/9f7c2a6/Setup.ipynb
    save_as: Setup.ipynb
image_address: https://ndownloader.figshare.com/files/{}
homepage: https://doi.org/10.6084/m9.figshare.c.6615571, with the labels of github.com/DeepMicroscopy/MIDOGpp,
credit: Aubreville et al. 2023, MIDOG++
licence: CC0
