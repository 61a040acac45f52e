"""`conf/runner`: the training loop, and its serial, parallel and distributed variants."""
