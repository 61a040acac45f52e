# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

collector:
  env_num: 8
  n_episode: 8
learner:
  batch_size: 1000
  learning_rate: 5e-4
evaluator:
  every_env_steps: 250_000
model:
  log_sigma_init: -0.7
policy:
  discount_factor: 0.95
  entropy_weight: 0.0
  baseline: true
  adv_norm: true
