"""The typed schema, and the only code besides `entry` that knows Hydra."""
