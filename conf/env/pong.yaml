# @package _global_
defaults:
  - atari
  - _self_

max_env_step: 3_000_000
env:
  id: ALE/Pong-v5
  stop_value: 18
