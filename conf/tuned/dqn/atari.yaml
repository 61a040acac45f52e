# @package _global_
# With the defaults of policy=dqn, these are the settings of arXiv 2305.04180.
collector:
  env_num: 128
policy:
  huber_delta: 1.0
