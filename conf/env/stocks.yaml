# @package _global_
# A portfolio over all the tickers in env.data. A return is the gain in percent.
defaults:
  - shared/common
  - shared/prices
  - override /env_manager: auto
  - _self_

max_env_step: 1_000_000
env:
  id: pipeline.tasks.trading:Stocks-v0
  kwargs:
    fee: 0.001  # of the value of each purchase and sale
    slippage: 0.0005  # a fill is this much worse than the open
    actions: orders  # or weights: the share of wealth to hold in each ticker
    order_size: 1.0  # an action of 1 orders this many times wealth / tickers
    order_shares: null  # or, if set, this many shares
    fractional: false  # true trades parts of a share, as coins need
    min_trade_value: 0.0  # in money; a smaller order is dropped, unless it closes a position
    shorting: false
    max_leverage: 1.0  # the most that longs plus shorts may be worth, as a multiple of wealth
    max_weight: null  # the most that one position may be worth, as a share of wealth
    borrow_rate: 0.03  # a year, on the value of short positions and on borrowed cash
    episode_bars: 252  # in training; null is the whole period
    random_start: true  # training episodes begin on a random bar, with random holdings
    turbulence_threshold: null  # in training, sell all above this; an ordinary bar scores 1
    eval_turbulence_threshold: null  # the same, in validation and test
    bonus_discount: null  # if set, training's last step also pays G, where G <- this * G + reward
evaluator:  # the whole validation period, which is the same every time
  agent: greedy  # as in a backtest
  env_num: 1
  n_episode: 1
  max_episode_steps: 20_000_000
