# @package _global_
# Steps are slow, so rollouts are small and used many times.
collector:
  env_num: 8
  n_sample: 256
learner:
  epoch_per_collect: 6
  batch_size: 64
  learning_rate: 1e-3
policy:
  discount_factor: 0.7
  gae_lambda: 0.5
  entropy_weight: 0.01
  value_clip: false
