"""The scripts behind every figure in docs/. Run them from the root: python -m benchmarks.NAME."""
