# The Nature DQN network, shared by actor and critic.
defaults:
  - auto
  - _self_

type: cnn
encoder_hidden_size_list: [512]
actor_head_layer_num: 0
critic_head_layer_num: 0
