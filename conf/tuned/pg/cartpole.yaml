# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

collector:
  env_num: 16
  n_episode: 16
learner:
  batch_size: 1024
  learning_rate: 3e-3
evaluator:
  every_env_steps: 8192
model:
  encoder_hidden_size_list: [64, 64]
policy:
  discount_factor: 0.99
  entropy_weight: 0.01
  baseline: true
  adv_norm: true
