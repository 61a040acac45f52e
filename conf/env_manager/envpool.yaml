# Trains on EnvPool's C++ version of the env, and evaluates on Gymnasium's.
defaults:
  - vector
  - _self_

type: envpool
threads: null  # null is one for each core
