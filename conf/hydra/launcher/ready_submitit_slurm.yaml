# What hydra/launcher=submitit_slurm gives: one job array. Set hydra.launcher.partition too.
defaults:
  - submitit_slurm
  - _self_

name: paceline
cpus_per_task: 4
mem_gb: 8
timeout_min: 240
max_num_timeout: 5  # a job that runs out of time is requeued, and resumes its run
