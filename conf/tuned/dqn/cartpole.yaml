# @package _global_
env:
  norm_obs: true
  norm_obs_epsilon: 1e-3
collector:
  env_num: 16
  n_sample: 128
learner:
  batch_size: 128
  learning_rate: 2e-3
  lr_schedule: linear
  min_lr_lambda: 0.1
  replay_buffer_size: 100_000
  random_collect_size: 1000
  replay_ratio: 16.0
evaluator:
  every_env_steps: 2048
model:
  encoder_hidden_size_list: [64, 64]
  actor_head_layer_num: 0
  critic_head_layer_num: 0
policy:
  huber_delta: 1.0
  discount_factor: 0.98
  nstep: 10
  dueling: true
  target_update_freq: 50
  explore_share_end: 0.25
  explore_decay_env_steps: 10_000
