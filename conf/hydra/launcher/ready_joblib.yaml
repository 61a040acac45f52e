# What hydra/launcher=joblib gives: jobs side by side, with the cores divided among them.
defaults:
  - joblib
  - _self_

n_jobs: -1  # jobs at once; -1 is one for each core
batch_size: 1  # or one quick failure would make joblib queue several runs behind each other
