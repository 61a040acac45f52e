# @package _global_
# General values for an env that we know nothing about, whose steps may be expensive.
learner:
  random_collect_size: 2000
