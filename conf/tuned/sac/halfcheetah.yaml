# @package _global_
defaults:
  - sac/mujoco
  - _self_

model:
  critic_layer_norm: false  # with it, the cheetah learns about half as fast
policy:
  discount_factor: 0.98
  nstep: 1
