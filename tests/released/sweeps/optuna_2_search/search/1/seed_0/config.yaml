seed: 0
device: auto
max_env_step: 256
max_wall_seconds: null
resume: null
init_from: null
callbacks: []
loggers: []
checkpoint:
  every_env_steps: 100000
  keep_every_env_steps: null
env:
  id: CartPole-v1
  data: null
  kwargs: {}
  eval_kwargs: {}
  wrappers: []
  train_wrappers: []
  info_keys: []
  info_sum_keys: []
  use_info_mask: true
  seed_every_reset: true
  max_episode_steps: null
  stop_value: null
  norm_obs: true
  norm_obs_epsilon: 0.01
  norm_reward: false
  reward_scale: 1.0
env_manager:
  type: base
  max_replay_steps: 10000
model:
  type: mlp
  input_prefix: null
  encoder: null
  image_channel_list: null
  window_hidden_size: null
  encoder_hidden_size_list:
  - 4
  share_encoder: false
  actor_head_hidden_size: 64
  actor_head_layer_num: 0
  critic_head_hidden_size: 64
  critic_head_layer_num: 0
  critic_layer_norm: true
  activation: elu
  sigma_type: independent
  log_sigma_init: -0.5
collector:
  type: sample
  env_num: 16
  n_sample: 128
  stagger_episodes: true
learner:
  type: epochs
  batch_size: 128
  learning_rate: 0.0001271723520730903
  lr_schedule: linear
  lr_decay_env_steps: null
  min_lr_lambda: 0.0
  grad_clip_type: clip_norm
  grad_clip_value: 0.5
  threads: null
  epoch_per_collect: 2
  target_kl: null
evaluator:
  enabled: false
  metric: return
  env_num: 10
  n_episode: 10
  n_episode_short: null
  n_episode_confirm: 40
  every_env_steps: 160000
  every_seconds: null
  max_episode_steps: 27000
  workers: 0
  lag_updates: 8
  device: cpu
runner:
  type: serial
policy:
  type: ppo
  discount_factor: 0.98
  gae_lambda: 0.9
  value_weight: 0.5
  entropy_weight: 0.001
  adv_norm: true
  value_norm: true
  target_critic_tau: null
  clip_ratio: 0.2
  dual_clip: null
  decoupled_clip: true
  value_clip: false
  recompute_adv: true
  discount_ramp_start: 0.98
  discount_ramp_env_steps: null
