# @package _global_
env:
  norm_obs: true
  norm_obs_epsilon: 0.3
collector:
  env_num: 64
  n_sample: 2048
learner:
  epoch_per_collect: 4
  batch_size: 512
  learning_rate: 6e-4
  lr_schedule: linear
model:
  encoder_hidden_size_list: [128, 128]
  share_encoder: false
  actor_head_layer_num: 0
  critic_head_layer_num: 0
  critic_layer_norm: true
  activation: elu
  log_sigma_init: -1.1
policy:
  gae_lambda: 0.8
  entropy_weight: 0.003
  value_clip: false
