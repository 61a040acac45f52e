# The learner of off-policy algorithms.
type: replay
batch_size: 32
learning_rate: 6.25e-5
adam_epsilon: 1.5e-4
lr_schedule: constant  # constant, linear or cosine
lr_decay_env_steps: null  # the length of the schedule; null is max_env_step
min_lr_lambda: 0.0  # the share of learning_rate at which the schedule ends
grad_clip_type: clip_norm  # none, clip_norm or clip_value
grad_clip_value: 10.0
compile: auto  # true, false, or auto: for a small network in a run that is long enough
threads: null  # null is one for small networks, and one for each free core for large ones
replay_buffer_size: 1_000_000
stacked_frames: null  # store each frame of an image stack once; null does so for Atari games
random_collect_size: 150_000  # random steps in the replay before learning begins
replay_ratio: 8.0  # samples trained for each sample collected
priority: false  # replay samples with large errors more often
priority_alpha: 0.5
priority_beta: 0.4  # the bias correction at the start; it rises to 1 by max_env_step
her: auto  # hindsight: true, false, or auto: where the env has goals and a sound compute_reward
save_replay: true  # in checkpoints/replay; with false, a resumed run must refill it
bfloat16: true  # for products and convolutions in learning, on a CPU that has it
