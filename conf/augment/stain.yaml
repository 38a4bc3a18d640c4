# Flips, and other labs' stains and light.
defaults: [flips, _self_]

name: stain
lamp: 0.0
stain: 0.4
