# @package _global_
# Steps are slow, so each is replayed many times. Exploration stays high, because the prepare
# command needs a good order of many steps, and not just the best one.
collector:
  env_num: 8
  n_sample: 32
learner:
  batch_size: 64
  learning_rate: 1e-3
  lr_schedule: linear
  min_lr_lambda: 0.1
  replay_buffer_size: 40_000
  random_collect_size: 1000
  replay_ratio: 16.0
policy:
  huber_delta: 1.0
  discount_factor: 0.3
  dueling: false
  target_update_freq: 100
  explore_share_end: 1.0
  epsilon_max: 0.7
  epsilon_floor: 0.2
