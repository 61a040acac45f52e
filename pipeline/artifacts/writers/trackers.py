"""`loggers=[wandb,mlflow]`. Each client takes its server and project from its own variables."""

import importlib.util
import json
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pipeline.artifacts.writers.writer import RunInfo
from pipeline.errors import RunError, missing_extra
from pipeline.system.files import write_atomically
from pipeline.system.messages import logger
from pipeline.system.validation import dotted

TRACKERS_FILE = "trackers.json"
_PROJECT = "paceline"
_SEND_EVERY_SECONDS = 5
_MLFLOW_BATCH = 1000


class WandbWriter:
    def __init__(self) -> None:
        _require("wandb")

    def start(self, run: RunInfo) -> None:
        import wandb

        self._dir = run.dir
        try:
            self._run = wandb.init(
                id=_tracker_id(run.dir, "wandb", lambda: os.urandom(6).hex()),
                resume="allow",
                project=os.environ.get("WANDB_PROJECT", _PROJECT),
                name=os.environ.get("WANDB_NAME", run.dir.name),
                dir=run.dir,
                reinit="create_new",  # the user's program may have a run of its own
            )
        except wandb.Error as error:
            raise RunError(f"loggers: wandb cannot start. {error}") from None
        self._run.config.update(run.config, allow_val_change=True)
        # Its own step must rise, and ours goes back for a late score and on a resume.
        self._run.define_metric("*", step_metric="env_step")

    def write(self, row: dict[str, float]) -> None:
        self._run.log(row)

    def close(self) -> None:
        self._run.finish(exit_code=0 if _has_finished(self._dir) else 1)


class MlflowWriter:
    """Sends in batches, and keeps them while the server is away: that is no reason to stop."""

    def __init__(self) -> None:
        _require("mlflow")
        self._waiting: list[Any] = []
        self._last_sent, self._has_warned = time.monotonic(), False

    def start(self, run: RunInfo) -> None:
        import mlflow
        from mlflow.entities import Param

        def create() -> str:
            name = os.environ.get("MLFLOW_EXPERIMENT_NAME", _PROJECT)
            found = client.get_experiment_by_name(name)
            experiment = found.experiment_id if found else client.create_experiment(name)
            return client.create_run(experiment, run_name=run.dir.name).info.run_id

        try:
            self._dir, self._client = run.dir, (client := mlflow.MlflowClient())
            self._id = _tracker_id(run.dir, "mlflow", create)
            client.update_run(self._id, status="RUNNING")
            logged = client.get_run(self._id).data.params  # MLflow lets none of them change
            settings = {_mlflow_name(key): value for key, value in dotted(run.config).items()}
            new = [Param(key, str(value)) for key, value in settings.items() if key not in logged]
            client.log_batch(self._id, params=new)
        except mlflow.MlflowException as error:
            raise RunError(f"loggers: MLflow cannot start. {error}") from None

    def write(self, row: dict[str, float]) -> None:
        from mlflow.entities import Metric

        step, now = int(row.pop("env_step")), int(time.time() * 1000)
        self._waiting += [Metric(_mlflow_name(key), value, now, step) for key, value in row.items()]
        if time.monotonic() - self._last_sent > _SEND_EVERY_SECONDS:
            self._send()

    def close(self) -> None:
        self._send()
        self._client.set_terminated(self._id, "FINISHED" if _has_finished(self._dir) else "KILLED")

    def _send(self) -> None:
        import mlflow

        started = time.monotonic()
        try:
            while self._waiting:
                self._client.log_batch(self._id, metrics=self._waiting[:_MLFLOW_BATCH])
                del self._waiting[:_MLFLOW_BATCH]
        except mlflow.MlflowException as error:
            if not self._has_warned:
                self._has_warned = True
                logger.warning(
                    f"MLflow did not take the metrics, which will be sent again. {error}"
                )
        # A slow or absent server gets at most a tenth of the run's time.
        self._last_sent = time.monotonic() + 9 * (time.monotonic() - started)


def _require(name: str) -> None:
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:  # a folder of logs by that name is no package
        raise missing_extra(f"loggers=[{name}]", name)


def _tracker_id(run_dir: Path, tracker: str, create: Callable[[], str]) -> str:
    """Kept in the run folder, so that a resume continues the same run in the tracker."""
    path = run_dir / TRACKERS_FILE
    try:
        ids = dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError):
        raise RunError(f"{path} is damaged. Delete it to begin a new run in {tracker}.") from None
    if tracker not in ids:
        ids[tracker] = create()
        write_atomically(path, json.dumps(ids).encode())
    return ids[tracker]


def _has_finished(run_dir: Path) -> bool:
    return (run_dir / "summary.json").exists()


def _mlflow_name(key: str) -> str:
    return re.sub(r"[^\w\-. /]", "_", key)
