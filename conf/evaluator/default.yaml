enabled: true
metric: return  # or a key of `info`: what best.pt, env.stop_value and a sweep go by
agent: auto  # greedy, sampled, or auto: greedy unless sampling is clearly better
env_num: 10
n_episode: 10
n_episode_short: null  # play this many first, and the rest only if they beat the best score
n_episode_confirm: 40  # fresh episodes that must bear out a score at env.stop_value; 0 trusts it
every_env_steps: 160_000  # null leaves it to every_seconds and the final evaluation
every_seconds: null
max_episode_steps: null  # cuts episodes; null is the env's time limit, or 27,000 if it has none
workers: 0  # processes that evaluate in the background; 0 evaluates between updates
lag_updates: 8  # a background score takes effect this many updates after its snapshot
device: cpu
