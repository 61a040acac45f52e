"""Processes, shared memory, files, seeds and other plumbing that knows nothing of RL."""
