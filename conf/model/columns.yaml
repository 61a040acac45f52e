# Shares its weights across the columns of a table, for an action of an operator and a column.
defaults:
  - mlp
  - _self_

type: columns
encoder_hidden_size_list: [64, 64]
