# Rollouts of whole episodes.
type: episode
env_num: 10
n_episode: 10  # over all envs
