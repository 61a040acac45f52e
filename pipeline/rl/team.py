"""The first release's name for the `team` that a policy is given."""

from pipeline.system.process_group import ProcessGroup

Team = ProcessGroup
