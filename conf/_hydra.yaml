# Hydra writes nothing and logs nothing of its own: `out` holds everything.
defaults:
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: runs/.sweeps
    subdir: .
