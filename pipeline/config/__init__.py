"""Composing a config with Hydra, and checking it into frozen dataclasses."""
