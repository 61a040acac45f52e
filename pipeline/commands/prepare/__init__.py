"""`prepare`: a better way to prepare a table for a model."""
