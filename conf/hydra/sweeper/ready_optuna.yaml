# What hydra/sweeper=optuna gives: a search for the highest final return, averaged over seeds.
defaults:
  - sampler: ready_tpe
  - _self_

_target_: pipeline.commands.sweep.search.Search
direction: maximize
n_trials: 20
n_jobs: 4  # trials proposed at a time, which a launcher may run side by side
max_failure_rate: 1.0  # the search ends if a larger share of those trials fails
storage: null  # a database, such as sqlite:///study.db
study_name: null
custom_search_space: null  # the dotted path of a function (config, trial) that suggests values
params:
  seed: "[0,1,2]"  # each trial trains all of these
