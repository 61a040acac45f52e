# Train on one window after another, and backtest their test periods as one:
#   paceline walkforward out=DIR env.data=FILE hydra/launcher=joblib
# Other keys go to training, with env=stocks unless you name another. Run it again to resume.
out: ???  # gets the runs, and the files of a backtest
windows: 5
seeds: [0, 1, 2]
rolling: false  # true keeps the training period's length; false lets it grow
