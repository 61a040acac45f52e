"""`loggers=[mlflow]`. The client takes its server and experiment from its own variables."""

import importlib
import os
import re
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING

from pipeline.artifacts.writers.jsonl import read_metrics
from pipeline.artifacts.writers.mlflow_names import free_name, plainest_name
from pipeline.artifacts.writers.mlflow_store import alone_in, local_path, store_address
from pipeline.artifacts.writers.trackers import PROJECT, Link, LostRunError, Row, require_client
from pipeline.artifacts.writers.writer import RunInfo
from pipeline.system.messages import logger
from pipeline.system.validation import dotted

if TYPE_CHECKING:  # slow to import, and an extra
    from mlflow import MlflowClient
    from mlflow.entities import Run

_SERVER_PATIENCE_SECONDS = 15.0
_LOCAL_PATIENCE_SECONDS = 120.0  # a database that is left half made stays unusable
_LONGEST_VALUE = 6000
_LONGEST_VALUE_ANYWHERE = 250  # on old servers
_REFUSALS = ("INVALID_PARAMETER_VALUE", "BAD_REQUEST", "RESOURCE_DOES_NOT_EXIST")
# A store of files cannot have both `loss` and `loss/actor`, and calls that an internal error.
_PATH_CLASH = re.compile(r"(Is|Not) a directory|File exists")


class MlflowTracker:
    key = "mlflow"
    title = "MLflow"
    # We try again ourselves. The client's own tries take four minutes, and draw on `random`.
    variables = MappingProxyType({"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"})
    batch_rows = 50
    patience_seconds = _SERVER_PATIENCE_SECONDS

    def __init__(self) -> None:
        require_client(self.key)

    def prepare(self, run: RunInfo, link: Link) -> None:
        self._mlflow = mlflow = importlib.import_module("mlflow")
        self._info = run
        self._names = link.names
        self._refused: set[str] = set()
        setting = mlflow.get_tracking_uri()
        self._address = store_address(setting, mlflow.is_tracking_uri_set(), link.store)
        self._path = local_path(self._address)
        if self._path is not None:
            link.store = str(self._path)
            self.patience_seconds = _LOCAL_PATIENCE_SECONDS
        # A row has one time however often it is sent, and so a database keeps it once.
        elapsed = max((row["wall_seconds"] for row in read_metrics(run.dir)), default=0)
        self._origin = time.time() - elapsed

    def create(self) -> str:
        client = self._client
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", PROJECT)
        with alone_in(self._path):
            if client.get_experiment_by_name(name) is None:
                try:
                    client.create_experiment(name)
                except self._mlflow.MlflowException as error:
                    if error.error_code != "RESOURCE_ALREADY_EXISTS":  # by another job, just now
                        raise
            experiment = client.get_experiment_by_name(name).experiment_id
        return client.create_run(experiment, run_name=self._info.dir.name).info.run_id

    def open(self, run_id: str) -> None:
        self._id = run_id
        logged = self._look().data.params  # MLflow lets none of them change
        self._client.update_run(run_id, status="RUNNING")
        settings: dict[str, str] = {}
        for key, value in dotted(self._info.config).items():
            settings[free_name(key, settings)] = str(value).encode(errors="replace").decode()
        new = {name: text for name, text in settings.items() if name not in logged}
        if not self._log_params(new, _LONGEST_VALUE):
            logged = self._look().data.params
            for name in new.keys() - logged.keys():
                self._log_param_alone(name, new[name])

    def send(self, rows: Sequence[Row]) -> None:
        keys = list({key: None for row in rows for key in row if key != "env_step"})
        for key in keys:
            if key not in self._names:
                self._names[key] = free_name(key, self._names.values())
        keys = [key for key in keys if key not in self._refused]
        if not self._log_metrics(rows, keys):
            self._look()
            for key in keys:
                self._log_metric_alone(rows, key)

    def finish(self, completed: bool) -> None:
        self._client.set_terminated(self._id, "FINISHED" if completed else "KILLED")

    @cached_property
    def _client(self) -> "MlflowClient":
        with alone_in(self._path):
            return self._mlflow.MlflowClient(self._address)

    def _look(self) -> "Run":
        """Learn which metrics the run has. A kill or a refusal can leave a batch half written."""
        try:
            run = self._client.get_run(self._id)
        except self._mlflow.MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                raise LostRunError from None
            raise
        if run.info.lifecycle_stage != "active":
            raise LostRunError
        self._unread = set(run.data.metrics)
        self._points: dict[str, set[tuple[int, float]]] = {}
        return run

    def _known_points(self, name: str) -> set[tuple[int, float]]:
        if name in self._unread:
            history = self._client.get_metric_history(self._id, name)
            self._points[name] = {(point.step, point.value) for point in history}
            self._unread.remove(name)
        return self._points.get(name, set())

    def _log_metrics(self, rows: Sequence[Row], keys: Sequence[str]) -> bool:
        metrics = []
        for row in rows:
            step = int(row["env_step"])
            milliseconds = int(1000 * (self._origin + row["wall_seconds"]))
            for key in filter(row.__contains__, keys):
                name = self._names[key]
                value = float(row[key])
                if (step, value) not in self._known_points(name):
                    metrics.append(self._mlflow.entities.Metric(name, value, milliseconds, step))
        return self._log(metrics=metrics)

    def _log_metric_alone(self, rows: Sequence[Row], key: str) -> None:
        if self._log_metrics(rows, [key]):
            return
        self._names[key] = plainest_name(key)
        if not self._log_metrics(rows, [key]):
            self._refused.add(key)
            logger.warning(f"MLflow refuses the metric {key!r}. It is in metrics.jsonl.")

    def _log_params(self, settings: Mapping[str, str], longest: int) -> bool:
        make = self._mlflow.entities.Param
        return self._log(params=[make(name, _cut(settings[name], longest)) for name in settings])

    def _log_param_alone(self, name: str, text: str) -> None:
        if self._log_params({name: text}, _LONGEST_VALUE_ANYWHERE):
            return
        if not self._log_params({plainest_name(name): text}, _LONGEST_VALUE_ANYWHERE):
            logger.warning(f"MLflow refuses the setting {name!r}. It is in config.yaml.")

    def _log(self, **entities: Sequence[object]) -> bool:
        """False if MLflow refuses them, which it would do again. An outage raises."""
        try:
            self._client.log_batch(self._id, synchronous=True, **entities)
        except self._mlflow.MlflowException as error:
            if error.error_code in _REFUSALS or _PATH_CLASH.search(str(error)):
                return False
            raise
        return True


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 3] + "..."
