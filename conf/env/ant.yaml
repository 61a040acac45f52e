# @package _global_
defaults:
  - shared/common
  - override /env_manager: auto
  - override /runner: parallel
  - _self_

max_env_step: 10_000_000
env:
  id: Ant-v5
  stop_value: 6000
