# @package _global_
# A bonus for unfamiliar observations, for on-policy algorithms.
reward_model:
  type: rnd
  intrinsic_reward_weight: 0.1  # the bonus's standard deviation in training rewards, before it fades
  hidden_size_list: [64, 64]  # of the predictor and of its target
  learning_rate: 1e-3
  batch_size: 128
  update_per_collect: 8  # minibatches from each rollout
env:
  norm_reward: true  # so that the weight means the same at any scale of reward
