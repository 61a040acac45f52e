# @package env
# The keys that both trading envs have. Without env.data, they use five built-in stocks.
norm_obs: true
norm_obs_epsilon: 1e-6  # minute bars move by very little
norm_reward: true
kwargs:
  columns: null  # all the names, in order, or some fields: {close:Px,ticker:Isin}
  date_order: null  # dmy, mdy or ymd, for dates that could be read two ways
  decimal: null  # point or comma, for numbers that could be read two ways
  duplicates: null  # first or last: which of two different bars for one date to keep
  encoding: null  # such as cp1251 or shift_jis; null reads Unicode and Windows-1252
  time_zone: null  # the exchange's, such as Asia/Shanghai, for epochs and times without a zone
  jumps: null  # keep or repair those like a split or a unit; or the dates of the real ones
  features: []  # your own columns, which the agent also sees
  train_start: null  # a date; earlier bars then serve only as history
  validation_start: null  # by default the periods are 60/20/20
  test_start: null
  capital: 1_000_000
eval_kwargs:
  period: validation
