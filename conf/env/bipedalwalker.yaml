# @package _global_
defaults:
  - shared/common
  - override /env_manager: subprocess
  - _self_

max_env_step: 800_000
env:
  id: BipedalWalker-v3
  stop_value: 300
