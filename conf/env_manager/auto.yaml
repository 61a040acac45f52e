# `vector` for an env with a vector entry point and no wrappers; otherwise `subprocess`.
defaults:
  - subprocess
  - _self_

type: auto
