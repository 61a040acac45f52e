# What hydra/launcher=submitit_local gives: a rehearsal of Slurm, with all jobs at once.
defaults:
  - submitit_local
  - _self_

timeout_min: 1440
