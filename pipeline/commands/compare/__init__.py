"""`compare`: curves and statistics over runs."""
