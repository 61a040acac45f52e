# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

collector:
  env_num: 16
  n_sample: 512
learner:
  epoch_per_collect: 8
  batch_size: 128
  learning_rate: 1e-3
evaluator:
  every_env_steps: 4096
model:
  encoder_hidden_size_list: [64, 64]
policy:
  discount_factor: 0.98
  gae_lambda: 0.9
  entropy_weight: 0.001
  value_clip: false
