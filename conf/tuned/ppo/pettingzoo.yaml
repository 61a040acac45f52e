# @package _global_
# General values for a PettingZoo env that we know nothing about.
defaults:
  - /tuned/shared/control
  - _self_

env:
  norm_reward: true
collector:
  env_num: 32
  n_sample: 2048
learner:
  epoch_per_collect: 4
  batch_size: 512
  learning_rate: 2.5e-3
evaluator:
  env_num: 20
  n_episode: 100
  every_env_steps: 100_000
model:
  activation: relu
  window_hidden_size: null  # the rows of a 2-D observation are mostly other agents, and not time
policy:
  # Later rewards are noisy with the other agents' actions, so the horizon starts short.
  discount_ramp_start: 0.9
  discount_ramp_env_steps: 10_000_000
  discount_factor: 0.99
  gae_lambda: 0.5
  entropy_weight: 0.02
  value_clip: false
  recompute_adv: false
