# @package _global_
# Any Atari game: env=atari env.id=ALE/Seaquest-v5. Frames are grey, 84 × 84, skipped and stacked by 4.
defaults:
  - shared/common
  - override /env_manager: vector
  - override /model: cnn
  - _self_

max_env_step: 10_000_000
model:
  norm_images: false  # screens use the whole range of a byte
env:
  kwargs:
    # These two change what the learner is told. Scores are always whole games in raw points.
    episodic_life: true  # a lost life counts as an ending, and the game goes on
    reward_clipping: true
    repeat_action_probability: 0.0  # 0.25 gives sticky actions
  eval_kwargs:
    episodic_life: false
    reward_clipping: false
