# @package _global_
# Any Gymnasium env: env=gym env.id=Acrobot-v1, or env.id=my_module:MyEnv-v0.
defaults:
  - shared/common
  - override /env_manager: auto
  - override /model: auto
  - _self_
