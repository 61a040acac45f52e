# @package _global_
defaults:
  - td3/mujoco
  - _self_

model:
  input_prefix: {length: 27, of: 105}  # leaves out the contact forces
