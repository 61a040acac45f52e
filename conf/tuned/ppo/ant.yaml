# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

collector:
  env_num: 64
  n_sample: 4096
learner:
  epoch_per_collect: 4
  batch_size: 1024
  learning_rate: 1e-3
  # Down to its floor by 3M steps, whatever the budget: the ant stops falling as the steps shrink.
  lr_decay_env_steps: 3_000_000
  min_lr_lambda: 0.1
  grad_clip_value: 1.0
evaluator:
  every_env_steps: 250_000
model:
  input_prefix: {length: 27, of: 105}  # the 78 contact forces slow learning down
  log_sigma_init: -1.2  # with more noise, the ant flips, and some seeds settle on a slow gait
  encoder_hidden_size_list: [256, 128, 64]
  share_encoder: true
  critic_layer_norm: false
  activation: silu
policy:
  # A short horizon finds a gait quickly, and a long one then teaches not to fall.
  discount_factor: 0.995
  discount_ramp_env_steps: 1_500_000
  gae_lambda: 0.9
  entropy_weight: 0.002
  value_weight: 2.0
  value_clip: false
  recompute_adv: false
