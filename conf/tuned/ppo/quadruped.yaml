# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

env:
  norm_obs_epsilon: 0.0001
collector:
  env_num: 128
  n_sample: 3072
learner:
  epoch_per_collect: 4
  batch_size: 768
  learning_rate: 7e-4
  lr_decay_env_steps: 3_000_000
  min_lr_lambda: 0.1
  grad_clip_value: 1.0
evaluator:
  agent: greedy
  env_num: 20
  n_episode: 20
  every_env_steps: 250_000
model:
  log_sigma_init: -1.0
  critic_layer_norm: false
policy:
  discount_factor: 0.97
  gae_lambda: 0.9
  entropy_weight: 0.004
  value_clip: false
  recompute_adv: false
