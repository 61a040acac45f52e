# @package env
# The keys that every env has.
id: ???
data: null  # a file or folder, which the constructor gets as `data`
kwargs: {}  # for the env's constructor: +env.kwargs.NAME=VALUE
eval_kwargs: {}  # laid over kwargs in the evaluator's envs
wrappers: []  # [{_target_: gymnasium.wrappers.FrameStackObservation, stack_size: 4}]
train_wrappers: []  # around those, but not in the evaluator's envs
info_keys: []  # values of `info` to log at each episode's end; is_success needs no asking
info_sum_keys: []  # values of `info` to log as sums over each episode
use_info_mask: true  # obey info["action_mask"], if reset gives one
seed_every_reset: true  # false seeds only an env's first reset, and gives up exact resume
max_episode_steps: null  # null keeps the registered time limit
stop_value: null  # stop once fresh episodes confirm this score; null never stops early
norm_obs: false
norm_obs_epsilon: 0.0  # added to each variance, in the env's units: it keeps quiet features quiet
norm_reward: false  # divide training rewards by the standard deviation of the discounted return
reward_scale: null  # multiplies training rewards only; null is 1, or a scale that a replay chooses
