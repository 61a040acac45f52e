# @package _global_
defaults:
  - override /collector: episode
  - _self_

policy:
  type: pg
  discount_factor: 0.99
  entropy_weight: 0.01
  baseline: false  # subtract a learnt value from the returns
  adv_norm: false
learner:
  epoch_per_collect: 1
  batch_size: 64
  learning_rate: 1e-3
  grad_clip_value: 5.0
