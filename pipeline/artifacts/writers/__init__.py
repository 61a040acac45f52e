"""Where rows of metrics go: `metrics.jsonl`, and the writers that `loggers=` names."""
