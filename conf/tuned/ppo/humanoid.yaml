# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

env:
  norm_obs_epsilon: 0.1
collector:
  env_num: 64
  n_sample: 4096
learner:
  epoch_per_collect: 4
  batch_size: 512
  learning_rate: 5e-4
evaluator:
  every_env_steps: 250_000
model:
  log_sigma_init: -0.7
policy:
  discount_factor: 0.99
  gae_lambda: 0.9
  entropy_weight: 0.0
  value_clip: false
