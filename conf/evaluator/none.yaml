# No evaluation, and no envs for it. The last weights stand for the best.
defaults:
  - default
  - _self_

enabled: false
