# @package _global_
defaults:
  - shared/common
  - override /env_manager: subprocess
  - _self_

max_env_step: 300_000
env:
  id: LunarLanderContinuous-v3
  stop_value: 200
