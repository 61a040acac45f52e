# @package _global_
defaults:
  - override /learner: replay
  - _self_

policy:
  type: dqn
  discount_factor: 0.99
  nstep: 1
  dueling: false
  target_update_freq: 2000  # steps of the optimiser between copies to the target network
  # null is the squared error. A Huber loss underrates rare, large rewards.
  huber_delta: null
  # Exploration is by env. A falling share of the envs explores, with epsilons spread evenly
  # from 0 up to epsilon_max. Every env gets epsilon_floor on top.
  explore_share_end: 0.032
  explore_decay_env_steps: 500_000
  epsilon_max: 0.8
  epsilon_floor: 0.01
env:
  norm_reward: false  # a replay cannot follow a moving scale
collector:
  env_num: 32
  n_sample: 256
  stagger_episodes: false  # the replay mixes all parts of an episode
model:
  sigma_type: null  # DQN has no continuous actions
  log_sigma_init: null
