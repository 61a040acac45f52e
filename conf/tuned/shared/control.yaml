# @package _global_
# What the recipes have in common: normalised inputs, separate networks and learning rate decay.
env:
  norm_obs: true
  norm_obs_epsilon: 0.01
learner:
  lr_schedule: linear
model:
  encoder_hidden_size_list: [128, 128]
  share_encoder: false
  actor_head_layer_num: 0
  critic_head_layer_num: 0
  critic_layer_norm: true
  activation: elu
