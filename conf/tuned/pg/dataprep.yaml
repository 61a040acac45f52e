# @package _global_
collector:
  env_num: 8
  n_episode: 8
learner:
  learning_rate: 2e-3
policy:
  discount_factor: 0.5
  baseline: true
  adv_norm: true
