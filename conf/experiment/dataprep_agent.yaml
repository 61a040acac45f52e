# @package _global_
# Trains the agent that the prepare command has built in.
defaults:
  - override /env: dataprep
  - override /policy: dqn
  - _self_

max_env_step: 14_000
env:
  kwargs:
    # Mostly the default estimator of the prepare command, and the score that its search follows.
    # Trees gain least from preparation, and one episode in 20 would take most of the time.
    estimator: [linear, linear, linear, linear, neighbours]
    metric: {classification: neg_brier_score}
    operator_pool: 2
    undo_losses: true
    max_steps: 12
    max_columns: 16
    fit_seconds: null  # so that no result depends on the machine's speed
evaluator:
  every_env_steps: null
