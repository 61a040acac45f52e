# @package _global_
# The PPO paper's Atari settings.
collector:
  env_num: 8
  n_sample: 1024
learner:
  epoch_per_collect: 3
  batch_size: 256
  learning_rate: 2.5e-4
  lr_schedule: linear
policy:
  clip_ratio: 0.1
  entropy_weight: 0.01
  recompute_adv: false
