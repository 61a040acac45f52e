"""The run folder: checkpoints, metrics, progress and plots."""
