# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

collector:
  env_num: 32
  n_sample: 2048
learner:
  epoch_per_collect: 8
  batch_size: 512
  learning_rate: 1e-3
evaluator:
  every_env_steps: 250_000
model:
  log_sigma_init: -0.5
  critic_layer_norm: false
  activation: relu
policy:
  discount_factor: 0.98
  gae_lambda: 0.85
  entropy_weight: 0.005
  value_clip: false
