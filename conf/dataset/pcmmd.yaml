# Phone photos of marrow smears: five folds (fold=), and ten test patients.
defaults: [_base, _self_]

name: pcmmd
format: pcmmd
folders: [pcmmd, "PCMMD *"]
marker: split_1.txt
classes: [plasma_cell, non_plasma_cell]
expected_images: 856
downloads:
  - url: https://data.mendeley.com/public-api/zip/3v2nrxpr9s/download/1
    sha256: a2e3e2367fc12d1e38bfda28137e86a17c256e29ed73817137fe2ca83207da67
homepage: https://doi.org/10.17632/3v2nrxpr9s.1
credit: Andrade et al., Scientific Data 2025
licence: CC BY 4.0
