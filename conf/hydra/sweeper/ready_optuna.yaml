# What hydra/sweeper=optuna gives: a search for the highest final return, averaged over seeds.
defaults:
  - optuna
  - _self_

direction: maximize
n_trials: 20
n_jobs: 4  # trials proposed at a time, which a launcher may run side by side
max_failure_rate: 1.0  # a failed trial does not end the search
params:
  seed: "[0,1,2]"  # each trial trains all of these
