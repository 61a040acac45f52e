# @package _global_
defaults:
  - sac/mujoco
  - _self_

collector:
  env_num: 8
learner:
  learning_rate: 2e-3
  lr_schedule: linear
  min_lr_lambda: 0.2
model:
  encoder_hidden_size_list: [128, 128]
  critic_layer_norm: false  # with it, the cheetah learns less than half as fast
policy:
  discount_factor: 0.98
  nstep: 1
  target_theta: 0.02
  target_entropy_per_action: -0.5
