# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

collector:
  env_num: 16
  n_sample: 2048
learner:
  epoch_per_collect: 10
  batch_size: 256
  learning_rate: 1e-3
evaluator:
  every_env_steps: 50_000
model:
  log_sigma_init: -0.5
  encoder_hidden_size_list: [64, 64]
policy:
  discount_factor: 0.995
  gae_lambda: 0.95
  entropy_weight: 0.0
  value_clip: false
