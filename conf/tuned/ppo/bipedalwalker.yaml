# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

collector:
  env_num: 32
  n_sample: 2048
learner:
  epoch_per_collect: 10
  batch_size: 256
  learning_rate: 1e-3
evaluator:
  every_env_steps: 100_000
model:
  log_sigma_init: -0.7
  encoder_hidden_size_list: [64, 64]
policy:
  discount_factor: 0.99
  gae_lambda: 0.92
  entropy_weight: 0.0
  value_clip: false
