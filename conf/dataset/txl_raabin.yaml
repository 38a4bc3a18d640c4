# The 500 leukocytes of Raabin-WBC within TXL-PBC. Their classes are inferred from the order of its table.
defaults: [txl_pbc, _self_]

name: txl_raabin
format: txl_raabin
sources: null
classes: [basophil, eosinophil, lymphocyte, monocyte, neutrophil]
roles: {basophil: white_cell, eosinophil: white_cell, lymphocyte: white_cell, monocyte: white_cell, neutrophil: white_cell}
expected_images: 500
credit: Kouzehkanan et al., Scientific Reports 2022, by way of TXL-PBC (Gan, Li and Wang)
