# @package _global_
# A step of physics is cheap beside an update, so networks are small and a step is replayed little.
max_env_step: 1_500_000
env:
  norm_obs_epsilon: 0.01
collector:
  env_num: 8
  n_sample: 128
learner:
  learning_rate: 2e-3
  lr_schedule: linear
  min_lr_lambda: 0.2
  replay_ratio: 16.0
  random_collect_size: 10_000
evaluator:
  every_env_steps: 100_000
model:
  encoder_hidden_size_list: [128, 128]
policy:
  nstep: 3
  target_theta: 0.02
  target_entropy_per_action: -0.5
