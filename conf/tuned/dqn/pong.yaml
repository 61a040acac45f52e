# @package _global_
defaults:
  - dqn/atari
