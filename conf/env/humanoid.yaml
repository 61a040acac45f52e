# @package _global_
defaults:
  - shared/common
  - override /env_manager: auto
  - _self_

max_env_step: 3_000_000
env:
  id: Humanoid-v5
  stop_value: 8000
