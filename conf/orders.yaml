# Print a stocks agent's orders for the next bar: paceline orders run=DIR data=FILE cash=N
run: ???  # a run folder
data: ???  # prices that end with the latest close, with the earlier bars too
cash: ???
holdings: null  # a file with the columns ticker and shares; null holds nothing
checkpoint: best  # best (on the validation period) or last
# How to read the prices. Null keeps the run's own value.
columns: null  # all the names, in order: [date,open,high,low,close,volume]; [] uses the header
date_order: null  # dmy, mdy or ymd
decimal: null  # point or comma
duplicates: null  # first or last
encoding: null  # such as cp1251 or shift_jis
jumps: null  # keep or repair those that look like a split or a unit; or the dates of the real ones
time_zone: null  # the exchange's, such as Asia/Shanghai
