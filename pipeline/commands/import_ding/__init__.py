"""`import_ding`: a DI-engine config as one of ours."""
