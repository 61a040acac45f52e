# What hydra/sweeper/sampler=nsgaii gives. Add any other argument of the class with a +.
_target_: optuna.samplers.NSGAIISampler
seed: null  # drawn for each sweep
population_size: 50
mutation_prob: null
crossover_prob: 0.9
swapping_prob: 0.5
