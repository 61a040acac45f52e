# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

collector:
  env_num: 32
  n_sample: 4096
learner:
  epoch_per_collect: 5
  batch_size: 512
  learning_rate: 3e-4
evaluator:
  every_env_steps: 250_000
model:
  log_sigma_init: -0.7
policy:
  discount_factor: 0.997
  gae_lambda: 0.95
  entropy_weight: 0.0
  value_clip: false
