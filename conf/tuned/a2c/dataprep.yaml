# @package _global_
collector:
  env_num: 8
  n_sample: 32
learner:
  learning_rate: 2e-3
policy:
  discount_factor: 0.7
  gae_lambda: 0.5
  adv_norm: true
