# Flips, and other labs' stains and light.
defaults: [flips, _self_]

name: stain
stain: 0.4
