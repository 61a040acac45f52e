# @package _global_
defaults:
  - /tuned/a2c/gym
  - _self_
