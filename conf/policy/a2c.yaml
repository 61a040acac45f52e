# @package _global_
policy:
  type: a2c
  discount_factor: 0.9
  gae_lambda: 0.95
  value_weight: 0.5  # multiplies the squared error
  entropy_weight: 0.01
  adv_norm: false
  value_norm: false
  target_critic_tau: null
learner:
  epoch_per_collect: 1
  batch_size: 64
  learning_rate: 1e-3
