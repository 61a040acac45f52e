# @package _global_
# One round trip by limit orders, in a random market of env.data. A return is the log profit.
defaults:
  - shared/common
  - shared/prices
  - override /env_manager: auto
  - override /model: auto
  - _self_

max_env_step: 300_000
env:
  id: pipeline.tasks.trading:LimitOrders-v0
  kwargs:
    fee: 0.0005  # of the value of each purchase and sale
    window_bars: 30  # how many bars the agent sees
    episode_bars: 256  # a position that is still open then is sold at the close
    max_offset: 0.02  # an action's offset of 1 sets the limit at close * exp(this)
evaluator:
  agent: greedy  # as in a backtest
  env_num: 64
  n_episode: 64
