# What hydra/sweeper/sampler=grid gives: each combination once, up to n_trials.
_target_: optuna.samplers.GridSampler
