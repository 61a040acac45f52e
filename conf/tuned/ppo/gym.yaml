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
  n_sample: 512
learner:
  epoch_per_collect: 4
  batch_size: 128
  learning_rate: 1e-3
evaluator:
  every_env_steps: 20_000
model:
  encoder_hidden_size_list: [64, 64]
  log_sigma_init: -0.7
policy:
  # Until the critic is good, a long horizon adds mostly noise.
  discount_ramp_start: 0.95
  discount_ramp_env_steps: 100_000
  discount_factor: 0.99
  gae_lambda: 0.92
  entropy_weight: 0.003
  value_clip: false
