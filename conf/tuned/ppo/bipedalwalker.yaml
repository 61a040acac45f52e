# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

env:
  norm_obs_epsilon: 0.1
collector:
  env_num: 32
  n_sample: 2048
learner:
  epoch_per_collect: 6
  batch_size: 256
  learning_rate: 4e-4
evaluator:
  every_env_steps: 100_000
model:
  log_sigma_init: -0.3
  encoder_hidden_size_list: [64, 64]
policy:
  discount_factor: 0.99
  gae_lambda: 0.95
  entropy_weight: 0.003
  value_clip: false
