# What hydra/sweeper/sampler=cmaes gives. Add any other argument of the class with a +.
_target_: optuna.samplers.CmaEsSampler
seed: null  # drawn for each sweep
