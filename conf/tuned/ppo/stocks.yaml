# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

env:
  norm_obs_epsilon: 1e-6
collector:
  env_num: 128
  n_sample: 4096
learner:
  epoch_per_collect: 3
  batch_size: 1024
  learning_rate: 3e-4
evaluator:
  every_env_steps: 50_000
model:
  encoder_hidden_size_list: [64, 64]
  log_sigma_init: -1.0
policy:
  discount_factor: 0.99
  gae_lambda: 0.9
  entropy_weight: 0.0
  value_clip: false
  recompute_adv: false
