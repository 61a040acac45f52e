# Shares its weights across the cells of a board, for an action that picks a cell or a column.
defaults:
  - mlp
  - _self_

type: board
planes: null  # first or last among the axes of a board; null goes by the number of actions
encoder_hidden_size_list: [64, 32]
actor_head_hidden_size: 32
