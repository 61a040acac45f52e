"""Every default value, as Hydra config groups."""
