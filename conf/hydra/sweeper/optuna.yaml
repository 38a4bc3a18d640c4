_target_: hydra_plugins.cellbench_optuna.OptunaSweeper
n_trials: 20
n_jobs: 1 # trials that are launched together
seed: 0
params: null # ranges by key, for a search that a YAML file defines
