# @package _global_
# Sized for wall time on a few cores, as SAC is: many envs, and few large updates.
defaults:
  - override /learner: replay
  - _self_

policy:
  type: td3
  discount_factor: 0.99
  nstep: 3
  target_theta: 0.02  # the Polyak step of the target networks, taken when the actor moves
  actor_update_freq: 2  # steps of the critics for each step of the actor
  actor_learning_rate_factor: 1.0  # multiplies learner.learning_rate
  # Noise is in units of half the action's range.
  noise_sigma: 0.1  # to explore
  target_noise_sigma: 0.2  # on the next action in a target
  target_noise_clip: 0.5
env:
  norm_obs: true
  norm_reward: false  # a replay cannot follow a moving scale
collector:
  env_num: 16
  n_sample: 64
  stagger_episodes: false  # the replay mixes all parts of an episode
learner:
  batch_size: 256
  learning_rate: 1e-3
  adam_epsilon: 1e-8
  grad_clip_type: none
  random_collect_size: 5000
  replay_ratio: 64.0
evaluator:
  every_env_steps: 10_000
model:
  encoder_hidden_size_list: [256, 256]  # for the actor, and for each critic
  share_encoder: false
  actor_head_layer_num: 0
  critic_head_layer_num: 0
  critic_layer_norm: true
  sigma_type: null  # policy.noise_sigma takes the place of these two
  log_sigma_init: null
