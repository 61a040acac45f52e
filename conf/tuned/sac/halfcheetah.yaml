# @package _global_
defaults:
  - sac/mujoco
