"""Encoders, action distributions and the actor-critic."""
