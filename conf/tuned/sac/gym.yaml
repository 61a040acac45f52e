# @package _global_
# General values for an env that we know nothing about, whose steps may be expensive.
learner:
  replay_ratio: 64.0
  random_collect_size: 2000
evaluator:
  every_env_steps: 10_000
policy:
  nstep: 3
