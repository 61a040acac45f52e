# @package _global_
defaults:
  - shared/common
  - override /env_manager: base
  - _self_

max_env_step: 100_000
env:
  id: Pendulum-v1
  stop_value: -150
