# Follows the observation space: a CNN for images, a GRU for windows, an MLP for the rest.
defaults:
  - mlp
  - _self_

type: auto
image_channel_list: [32, 64, 64]
window_hidden_size: 64
