# @package _global_
env:
  agents:
    past_share: 0.0
collector:
  env_num: 64
  n_sample: 512
learner:
  epoch_per_collect: 3
  batch_size: 128
  learning_rate: 2.5e-3
  lr_schedule: linear
evaluator:
  env_num: 20
  n_episode: 100
  every_env_steps: 200_000
policy:
  discount_factor: 0.9
  gae_lambda: 0.5
  # With less, both sides keep to a few lines of play, and never learn to answer the others.
  entropy_weight: 0.2
  value_clip: false
  recompute_adv: false
