type: ppo
discount_factor: 0.99
discount_ramp_env_steps: null  # reach discount_factor gradually, over this many steps
discount_ramp_start: 0.98  # where that ramp begins
gae_lambda: 0.95
clip_ratio: 0.2
dual_clip: null  # bounds the loss of negative advantages at this many times the advantage
# For rollouts that are an update old (runner=parallel): clip around the policy as it is now,
# and weight each step by how much likelier it has become. False clips around the policy that acted.
decoupled_clip: true
value_clip: true  # at clip_ratio
value_weight: 0.5  # multiplies half the squared error
entropy_weight: 0.001
adv_norm: true  # within each minibatch
value_norm: true  # the critic predicts returns over their running standard deviation
recompute_adv: true  # before every epoch
target_critic_tau: null  # the Polyak step of a target critic, which then gives the values
