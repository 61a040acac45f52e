# The fastest that gives just what the env itself gives: batched, vector or else subprocess.
defaults:
  - subprocess
  - batched
  - _self_

type: auto
