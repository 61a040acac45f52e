# @package _global_
max_env_step: 15_000
env:
  norm_obs_epsilon: 0.01
collector:
  env_num: 8
  n_sample: 16
learner:
  batch_size: 128
  learning_rate: 2e-3
  replay_buffer_size: 100_000
  random_collect_size: 1000
evaluator:
  every_env_steps: 2000
model:
  encoder_hidden_size_list: [64, 64]
policy:
  discount_factor: 0.98
  target_theta: 0.04
