# @package _global_
# DI-engine's ant_onppo_config.py. The groups' defaults are its values and its network.
defaults:
  - override /env: ant
  - override /policy: ppo
  - override /env_manager: subprocess
  - override /runner: serial
  - override /tuned: null
  - _self_

env_manager:
  shared_memory: false
evaluator:
  agent: greedy
  n_episode_confirm: 0
