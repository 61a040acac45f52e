# @package _global_
collector:
  env_num: 128
  n_sample: 4096
learner:
  epoch_per_collect: 2
  batch_size: 512
  learning_rate: 1e-3
  lr_schedule: linear
evaluator:
  every_env_steps: 50_000
model:
  window_hidden_size: 32
  encoder_hidden_size_list: [64]
policy:
  discount_factor: 0.999
  gae_lambda: 0.95
  entropy_weight: 0.003
  value_clip: false
  recompute_adv: false
