# What hydra/sweeper/sampler=random gives.
_target_: optuna.samplers.RandomSampler
seed: null  # drawn for each sweep
