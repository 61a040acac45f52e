# Adds an RNN after the encoder, which follows the observation space.
defaults:
  - auto
  - _self_

type: recurrent
encoder_hidden_size_list: [64]
rnn_type: gru  # gru or lstm
rnn_hidden_size: 64
unroll_len: 16  # steps in a training sequence: how far back gradients reach
