# @package _global_
# General values for an env that we know nothing about.
defaults:
  - /tuned/shared/control
  - _self_

env:
  norm_obs_epsilon: 0.0
  norm_reward: true
collector:
  env_num: 16
  n_sample: 1024
learner:
  epoch_per_collect: 8
  batch_size: 256
  learning_rate: 1e-3
evaluator:
  every_env_steps: 20_000
model:
  encoder_hidden_size_list: [64, 64]
policy:
  discount_factor: 0.99
  gae_lambda: 0.95
  entropy_weight: 0.003
  value_clip: false
