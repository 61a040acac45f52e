# @package _global_
defaults:
  - shared/common
  - override /env_manager: subprocess
  - _self_

max_env_step: 1_000_000
env:
  id: LunarLander-v3
  stop_value: 200
