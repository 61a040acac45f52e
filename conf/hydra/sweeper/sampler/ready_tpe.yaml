# What hydra/sweeper/sampler=tpe gives. Add any other argument of the class with a +.
_target_: optuna.samplers.TPESampler
seed: null  # drawn for each sweep
n_startup_trials: 10  # these are drawn at random
n_ei_candidates: 24
multivariate: null  # Optuna chooses
