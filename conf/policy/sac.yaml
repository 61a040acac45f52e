# @package _global_
# Sized for wall time on a few cores: many envs, and few large updates.
defaults:
  - override /learner: replay
  - _self_

policy:
  type: sac
  discount_factor: 0.99
  nstep: 1
  target_theta: 0.01  # the Polyak step of the target critics
  alpha: 0.2  # the first temperature; it is learnt from there
  target_entropy_per_action: -1.0  # for each dimension of the action
  actor_update_freq: 1  # steps of the critics for each step of the actor
  n_atom: null  # critics predict a distribution over this many returns; null predicts the mean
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
  replay_ratio: 32.0
evaluator:
  every_env_steps: 20_000
model:
  encoder_hidden_size_list: [256, 256]  # for the actor, and for each critic
  share_encoder: false
  actor_head_layer_num: 0
  critic_head_layer_num: 0
  critic_layer_norm: true
  sigma_type: conditioned
