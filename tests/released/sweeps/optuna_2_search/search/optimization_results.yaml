name: optuna
best_params:
  learner.epoch_per_collect: 3
  learner.learning_rate: 0.008036781100258948
  policy.gae_lambda: 0.9
best_value: 13.285714285714286
