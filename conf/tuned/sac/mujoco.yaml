# @package _global_
# A step of physics is cheap beside an update, so each is replayed only a few times.
max_env_step: 1_500_000
collector:
  env_num: 32
  n_sample: 128
learner:
  replay_ratio: 16.0
  random_collect_size: 10_000
evaluator:
  every_env_steps: 100_000
policy:
  nstep: 3
