"""The run folder: checkpoints, resuming, the loaded agent and the metric writers."""
