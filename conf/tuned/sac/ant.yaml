# @package _global_
defaults:
  - sac/mujoco
  - _self_

max_env_step: 1_000_000
collector:
  env_num: 16
learner:
  learning_rate: 1e-3
  min_lr_lambda: 0.1
  replay_ratio: 32.0
model:
  input_prefix: {length: 27, of: 105}  # leaves out the contact forces
  encoder_hidden_size_list: [256, 256]  # with an actor half as wide, a seed settled on a slow gait
policy:
  n_atom: 64
  actor_update_freq: 2
  target_entropy_per_action: -0.25
