"""Env managers: many envs behind one `step`."""
