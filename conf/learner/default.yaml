# The learner of on-policy algorithms: epochs of minibatches over each rollout.
type: epochs
epoch_per_collect: 10
batch_size: 320  # the most rows in a minibatch; a rollout splits into even parts
learning_rate: 3e-4
lr_schedule: constant  # constant, linear or cosine
lr_decay_env_steps: null  # the length of the schedule; null is max_env_step
min_lr_lambda: 0.0  # the share of learning_rate at which the schedule ends
grad_clip_type: clip_norm  # none, clip_norm or clip_value
grad_clip_value: 0.5
target_kl: null  # end an update at the first minibatch whose KL is above this
compile: auto  # true, false, or auto: for a small network in a run that is long enough
threads: null  # null is one for small networks, and one for each core for large ones
