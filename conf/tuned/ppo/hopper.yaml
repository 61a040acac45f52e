# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

collector:
  env_num: 32
  n_sample: 2048
learner:
  epoch_per_collect: 3
  batch_size: 512
  learning_rate: 4e-4
evaluator:
  every_env_steps: 250_000
model:
  log_sigma_init: -0.7
policy:
  # A long horizon teaches not to fall, but early on it can reward standing still.
  discount_factor: 0.997
  discount_ramp_env_steps: 1_500_000
  gae_lambda: 0.95
  entropy_weight: 0.0
  value_clip: false
