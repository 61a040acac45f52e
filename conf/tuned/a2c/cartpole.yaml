# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

collector:
  env_num: 16
  n_sample: 128
learner:
  batch_size: 128
  learning_rate: 2e-3
evaluator:
  every_env_steps: 8192
model:
  encoder_hidden_size_list: [64, 64]
policy:
  discount_factor: 0.98
  gae_lambda: 0.95
  entropy_weight: 0.01
  adv_norm: true
  value_norm: true
