# @package _global_
defaults:
  - /tuned/shared/control
  - _self_

collector:
  env_num: 64
  n_sample: 4096
learner:
  epoch_per_collect: 6
  batch_size: 512
  learning_rate: 5e-4
evaluator:
  every_env_steps: 250_000
model:
  log_sigma_init: -1.0
  encoder_hidden_size_list: [256, 256]
  critic_layer_norm: false
policy:
  discount_factor: 0.985
  gae_lambda: 0.85
  entropy_weight: 0.003
  value_clip: false
