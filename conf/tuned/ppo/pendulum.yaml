# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

collector:
  env_num: 16
  n_sample: 1024
learner:
  epoch_per_collect: 10
  batch_size: 128
  learning_rate: 2e-3
evaluator:
  every_env_steps: 10_000
model:
  log_sigma_init: -0.5
  encoder_hidden_size_list: [64, 64]
policy:
  discount_factor: 0.95
  gae_lambda: 0.9
  entropy_weight: 0.0
  value_clip: false
