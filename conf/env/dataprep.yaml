# @package _global_
# Prepare tables for a model. A return is the gain in the cross-validated score, less the costs.
defaults:
  - shared/common
  - override /model: columns
  - _self_

max_env_step: 20_000
checkpoint:
  every_env_steps: 2000
env:
  id: pipeline.tasks.dataprep:DataPrep-v0
  # env.data is a folder of tables with a manifest.yaml. Without it, the pool is built in.
  kwargs:
    # Each episode draws one; trees are by far the slowest. Yours: {_target_: my_module.make_model}
    estimator: [linear, neighbours, trees]
    # One of scikit-learn's scorer names, or {classification: NAME, regression: NAME}.
    metric: null  # null is accuracy or r2
    operator_pool: 1  # 2 adds operators for dates, text and products, and synthetic tables
    folds: 3
    pool_seed: 0  # of the folds, and of the built-in pool's tables
    max_columns: 100  # observations are padded to this many; a lower number trains faster
    max_steps: 6
    undo_losses: false  # take back a step that does not help, as the prepare command does
    step_cost: 0.002
    failure_penalty: 0.05
    fit_seconds: 10.0  # for one pipeline's folds together; null has no limit, and no extra process
  eval_kwargs:
    pool_seed: 1
  reward_scale: 20.0  # a good step gains a few hundredths
evaluator:
  agent: greedy
  env_num: 4
  n_episode: 40
  every_env_steps: 4000
