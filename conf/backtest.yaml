# Run a trading agent through its test period: paceline backtest run=DIR out=DIR
run: ???  # a run folder, or the folder of a multirun or a walk-forward test
out: ???  # gets equity.csv, trades.csv, positions.csv, report.json and backtest.png
checkpoint: best  # best (on the validation period) or last
fee: null  # other costs than in training; 0.001 is 0.1% of each trade
slippage: null
data: null  # a newer price file or folder; null is the one that the run was trained on
# How to read it. Null keeps the run's own value.
columns: null  # all the names, in order: [date,open,high,low,close,volume]; [] uses the header
date_order: null  # dmy, mdy or ymd
decimal: null  # point or comma
duplicates: null  # first or last
encoding: null  # such as cp1251 or shift_jis
jumps: null  # keep or repair those that look like a split or a unit; or the dates of the real ones
time_zone: null  # the exchange's, such as Asia/Shanghai
