# @package _global_
# For runs of up to 1M steps: a narrow network, a short warm-up, and multi-step returns.
max_env_step: 1_000_000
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
  huber_delta: 1.0
  explore_share_end: 0.125
  explore_decay_env_steps: 100_000
  epsilon_max: 0.4
