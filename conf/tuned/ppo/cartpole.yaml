# @package _global_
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
  encoder_hidden_size_list: [64]
  share_encoder: false
  activation: tanh
policy:
  discount_factor: 0.98
  gae_lambda: 0.9
  value_clip: false
