"""Playing a policy through the test period, beside its baselines, and reporting the result."""
