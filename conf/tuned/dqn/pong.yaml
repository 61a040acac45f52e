# @package _global_
# Sized for two cores: a narrow network, a short warm-up, and multi-step returns.
defaults:
  - dqn/atari
  - _self_

collector:
  env_num: 16
  n_sample: 128
learner:
  learning_rate: 3e-4
  replay_buffer_size: 100_000
  random_collect_size: 10_000
evaluator:
  env_num: 4
  n_episode: 4
  every_env_steps: 50_000
model:
  image_channel_list: [16, 32, 32]
  encoder_hidden_size_list: [256]
policy:
  nstep: 5
  dueling: true
  target_update_freq: 500
  explore_share_end: 0.125
  explore_decay_env_steps: 100_000
  epsilon_max: 0.4
