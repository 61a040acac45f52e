# @package _global_
# Any PettingZoo env, parallel or turn-based: env=pettingzoo env.id=mpe2.simple_spread_v3.
defaults:
  - shared/common
  - override /env_manager: auto
  - override /model: auto
  - _self_

env:
  agents:
    # Lists of names or patterns: [[red_*], [blue_*]]. null finds them by the rewards of random play.
    teams: null
    groups: null  # likewise, who shares networks; null goes by teams and spaces
    central_critic: true  # the critic also reads state(), or else every agent's observation
    past_share: 0.5  # where teams compete: the share of envs with a past snapshot as the opponent
    pool_size: 8  # the most snapshots that are kept
