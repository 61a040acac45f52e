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
  batch_size: 256
  learning_rate: 1e-3
evaluator:
  env_num: 20
  n_episode: 100
  every_env_steps: 100_000
model:
  activation: relu
  window_hidden_size: null  # the rows of a 2-D observation are mostly other agents, and not time
policy:
  discount_factor: 0.97
  gae_lambda: 0.7  # later rewards are noisy with the other agents' actions
  entropy_weight: 0.02
  value_clip: false
  recompute_adv: false
