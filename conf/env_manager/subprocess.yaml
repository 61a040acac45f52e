# Steps the envs in worker processes, several to a worker.
defaults:
  - base
  - _self_

type: subprocess
workers: null  # null is one for each core
shared_memory: true
timeout_seconds: 60  # a worker that spends longer on one env's step or reset counts as hung
max_retry: 3  # worker restarts within the window below, before the run stops
retry_window_seconds: 3600
