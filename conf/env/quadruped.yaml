# @package _global_
# A four-legged robot follows velocity commands. env.kwargs.xml_file takes another robot.
defaults:
  - shared/common
  - override /env_manager: auto
  - _self_

max_env_step: 8_000_000
env:
  id: pipeline.tasks.quadruped:Quadruped-v0
  info_keys: [velocity_error]
  stop_value: 0.95
model:
  actor_keys: [actor]
  critic_keys: [critic]
evaluator:
  metric: is_success
