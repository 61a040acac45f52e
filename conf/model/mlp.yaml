# Flattens every observation into one vector.
type: mlp
actor_keys: null  # the keys of a Dict observation that the actor reads; null is all
critic_keys: null  # the keys that the critics read; null is all
encoder: null  # your own first stage: {_target_: my_module.MyEncoder, ...}
# {length: 27, of: 105} reads only the first 27 values of a vector of 105; others are read whole.
input_prefix: null
image_channel_list: null  # convolutions for uint8 images; null flattens them
norm_images: true  # standardise each channel; false divides by the declared upper bound
window_hidden_size: null  # a GRU over the rows of 2-D float observations; null flattens them
encoder_hidden_size_list: [128, 128, 64]
critic_encoder_hidden_size_list: null  # null is the same as encoder_hidden_size_list
share_encoder: true  # the critic reads the actor's features, unless its keys or sizes differ
actor_head_hidden_size: 64
actor_head_layer_num: 1
critic_head_hidden_size: 64
critic_head_layer_num: 1
critic_layer_norm: false  # in the layers that the critic does not share with the actor
activation: relu  # relu, tanh, elu or silu
sigma_type: independent  # independent, or conditioned on the observation
log_sigma_init: -0.5
