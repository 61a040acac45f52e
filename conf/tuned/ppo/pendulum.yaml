# @package _global_
# A rollout spans whole episodes: in one of nothing but balancing, the advantages are only noise.
defaults:
  - /tuned/shared/control
  - _self_

collector:
  env_num: 10
  n_sample: 2000
learner:
  epoch_per_collect: 10
  batch_size: 200
  learning_rate: 1e-3
evaluator:
  every_env_steps: 10_000
model:
  log_sigma_init: 0.0
  encoder_hidden_size_list: [64, 64]
policy:
  discount_factor: 0.95
  gae_lambda: 0.9
  entropy_weight: 0.0
  value_clip: false
