"""`loggers=[wandb]`. The client takes its server and project from its own variables."""

import importlib
import os
import secrets
from collections.abc import Sequence
from types import MappingProxyType

from pipeline.artifacts.writers.trackers import PROJECT, Link, Row, require_client
from pipeline.artifacts.writers.writer import RunInfo

_WAIT_SECONDS = 20


class WandbTracker:
    key = "wandb"
    title = "Weights & Biases"
    # By default an absent server holds up the process's exit. What the client has taken but
    # gives up on stays on disk, for `wandb sync`.
    variables = MappingProxyType(
        dict.fromkeys(["WANDB_INIT_TIMEOUT", "WANDB_FINISH_TIMEOUT"], str(_WAIT_SECONDS))
    )
    batch_rows = 1
    patience_seconds = _WAIT_SECONDS + 10.0

    def __init__(self) -> None:
        require_client(self.key)

    def prepare(self, run: RunInfo, link: Link) -> None:
        self._wandb = importlib.import_module("wandb")
        self._info = run
        self._open_id: str | None = None

    def create(self) -> str:
        return secrets.token_hex(6)

    def open(self, run_id: str) -> None:
        if self._open_id != run_id:
            self._run = self._wandb.init(
                id=run_id,
                resume="allow",
                project=os.environ.get("WANDB_PROJECT", PROJECT),
                name=os.environ.get("WANDB_NAME", self._info.dir.name),
                dir=self._info.dir,
                reinit="create_new",  # the user's program may have a run of its own
            )
            self._open_id = run_id
        self._run.config.update(self._info.config, allow_val_change=True)
        # Its own step must rise, and ours goes back for a late score.
        self._run.define_metric("*", step_metric="env_step")

    def send(self, rows: Sequence[Row]) -> None:
        for row in rows:
            self._run.log({_name(key): value for key, value in row.items()})

    def finish(self, completed: bool) -> None:
        self._run.finish(exit_code=0 if completed else 1)


def _name(key: str) -> str:
    """Names such as `_step` and `_runtime` are the client's own."""
    return f"run/{key}" if not key or key.startswith("_") else key
