"""What `call_envs` did to the envs, kept so that new envs can be brought to the same state."""
