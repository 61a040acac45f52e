# @package _global_
# A PettingZoo game in which a move picks a cell or a column of a board:
# env=board_game env.id=pettingzoo.classic.connect_four_v3.
defaults:
  - pettingzoo
  - override /model: board
  - _self_

env:
  agents:
    central_critic: false  # a player sees the whole board already
