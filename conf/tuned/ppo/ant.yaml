# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

env:
  norm_obs_epsilon: 0.3
collector:
  env_num: 64
  n_sample: 2048
learner:
  epoch_per_collect: 3
  batch_size: 512
  learning_rate: 5e-4
  # Down to its floor by 3M steps, whatever the budget, so that a good gait comes early.
  lr_decay_env_steps: 3_000_000
  min_lr_lambda: 0.15
evaluator:
  every_env_steps: 250_000
model:
  log_sigma_init: -1.1
policy:
  # At 0.99 throughout, a fall costs too little, and the ant falls in a quarter of its episodes.
  discount_factor: 0.995
  discount_ramp_env_steps: 3_000_000
  gae_lambda: 0.8
  entropy_weight: 0.003
  value_clip: false
