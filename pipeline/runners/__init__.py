"""Who calls whom, and when."""
