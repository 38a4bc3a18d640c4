# For testing: leukocytes from three labs other than PBC's. Basophils are left out, as no lab has ten.
defaults: [joined, _self_]

name: leukocyte_labs
parts: [zheng, bccd_leukocytes]
class_map: {basophil: null}
credit: Zheng et al., Micron 2018, who warn that their classes are unverified; BCCD, named by Tsutsui et al. (ICASSP 2023)
licence: GPL-3.0 and MIT
