"""DI-engine's on-policy configs, as our experiment files. Its facts are from version 0.5.3."""
