type: ppo
discount_factor: 0.99
gae_lambda: 0.95
clip_ratio: 0.2
dual_clip: null  # bounds the loss of negative advantages at this many times the advantage
value_clip: true  # at clip_ratio
value_weight: 0.5  # multiplies half the squared error
entropy_weight: 0.001
adv_norm: true  # within each minibatch
value_norm: true  # the critic predicts returns over their running deviation
recompute_adv: true  # before every epoch
target_critic_tau: null  # a slow copy of the critic, moved this far each step, gives the values
