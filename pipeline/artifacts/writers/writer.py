"""What a writer of metrics is. A user's own needs only `write`, and no base class."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol


@dataclass(frozen=True)
class RunInfo:
    dir: Path  # on a resume, its `metrics.jsonl` has the rows so far
    config: dict[str, Any]  # as in `config.yaml`
    env_steps: int  # above 0 on a resume


class Writer(Protocol):
    def start(self, run: RunInfo) -> None: ...

    def write(self, row: dict[str, float]) -> None:
        """Finite numbers by name, with `env_step` and `wall_seconds` among them."""

    def close(self) -> None:
        """The run has finished, failed or been interrupted."""
