"""The first release's name for the `team` that a policy is given."""

from pipeline.system.process_group import Team

__all__ = ["Team"]
