# Rollouts of a fixed size; episodes carry on from one rollout to the next.
type: sample
env_num: 10
n_sample: 3200  # over all envs; rounds up to a multiple of env_num
# Cut one early episode of each env, each at another step, so that long episodes of a fixed
# length do not all begin and end together.
stagger_episodes: true
