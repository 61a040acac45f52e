# @package _global_
# SAC's sizes. They have not been tuned for TD3.
max_env_step: 1_500_000
env:
  norm_obs_epsilon: 0.01
collector:
  env_num: 8
  n_sample: 128
learner:
  lr_schedule: linear
  min_lr_lambda: 0.2
  replay_ratio: 16.0
  random_collect_size: 10_000
evaluator:
  every_env_steps: 100_000
model:
  encoder_hidden_size_list: [128, 128]
