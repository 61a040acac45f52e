# @package _global_
defaults:
  - atari
  - _self_

max_env_step: 10_000_000
env:
  id: ALE/Breakout-v5
  stop_value: 400
