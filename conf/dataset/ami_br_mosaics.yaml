# AMi-Br's crops laid together, so that a detector learns from its 202 cases: train_also=ami_br_mosaics.
defaults: [ami_br, _self_]

name: ami_br_mosaics
class_map: {"False": mitosis, "True": mitosis}
mpp: 0.25
mosaic_box: 54
