"""`conf/evaluator`: scoring snapshots of the model, and choosing the best."""
