# @package _global_
# A quarter as many updates. That is enough for Breakout, and far too few for Pong.
defaults:
  - dqn/atari
  - _self_

learner:
  batch_size: 64
  learning_rate: 5e-4
  replay_ratio: 4.0
policy:
  target_update_freq: 125
