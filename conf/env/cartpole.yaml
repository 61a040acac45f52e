# @package _global_
defaults:
  - shared/common
  - override /env_manager: base
  - _self_

max_env_step: 500_000
env:
  id: CartPole-v1
  stop_value: 475
