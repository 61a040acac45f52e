# @package _global_
defaults:
  - td3/mujoco
