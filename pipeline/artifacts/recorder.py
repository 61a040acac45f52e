"""Everything that a run writes as it goes: rows of metrics, checkpoints and the summary."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pipeline.artifacts.checkpoints import save_checkpoint
from pipeline.artifacts.folder import RunFolder
from pipeline.artifacts.resume import data_checksum, training_command
from pipeline.artifacts.writers.jsonl import JsonlWriter, counter_totals, recent_train_return
from pipeline.artifacts.writers.writer import RunInfo, Writer
from pipeline.config.launch import Launch
from pipeline.config.stored import changed_settings
from pipeline.spaces.layout import Layout
from pipeline.system.messages import logger
from pipeline.system.status import status
from pipeline.system.validation import to_plain


class Recorder:
    """Only rank 0 has one."""

    _jsonl: JsonlWriter  # from `start` on

    def __init__(
        self,
        launch: Launch,
        layout: Layout,
        provenance: dict[str, Any],
        folder: RunFolder,
        writers: Sequence[Writer],
        on_error: Callable[[Exception], None],
    ) -> None:
        """A writer that raises is dropped, and `on_error` can save the run before it stops."""
        self._config = launch.config
        self._folder = folder
        self._writers = list(writers)
        self._on_error = on_error
        self._has_started = False
        self._header: dict[str, Any] = {  # of every checkpoint
            "config": launch.stored,
            "spaces": layout.to_plain(),
            "provenance": provenance,
            "data_checksum": None if provenance else data_checksum(launch.config.env.data),
        }

    def start(self, checkpoint: dict[str, Any] | None) -> None:
        """Wind the folder back to `checkpoint`, or to the beginning if there is none."""
        env_step = 0
        rows = 0
        if checkpoint is not None:
            env_step = checkpoint["env_step"]
            rows = checkpoint["training"]["metrics_rows"]
            changes = changed_settings(checkpoint["config"], self._header["config"])
            self._folder.record_changes(env_step, changes)
        self._folder.begin()
        self._jsonl = JsonlWriter(self._folder.path, keep_rows=rows)
        self._has_started = True
        run = RunInfo(self._folder.path, to_plain(self._header["config"]), env_step)
        self._tell_writers("start", lambda: run)

    def log(self, row: Mapping[str, float]) -> None:
        # JSON has no NaN.
        finite = {key: value for key, value in row.items() if math.isfinite(value)}
        self._jsonl.write(finite)
        self._tell_writers("write", finite.copy)

    def save_best(self, agent: dict[str, Any]) -> None:
        save_checkpoint(self._folder.path, "best", self._header | agent)

    def keep(self, agent: dict[str, Any]) -> None:
        save_checkpoint(self._folder.path, f"step_{agent['env_step']}", self._header | agent)

    def save_last(self, agent: dict[str, Any], training_state: dict[str, Any]) -> None:
        self._jsonl.sync()
        training = training_state | {"metrics_rows": self._jsonl.rows}
        save_checkpoint(self._folder.path, "last", self._header | agent | {"training": training})

    def summarise(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Write `summary.json`, and return what `pipeline.train` does."""
        if counters := counter_totals(self._folder.path):
            summary = summary | {"counters": counters}
        if not self._config.evaluator.enabled:
            summary = summary | {"train_return": recent_train_return(self._folder.path)}
        self._folder.write_summary(summary)
        return summary | {"run_dir": str(self._folder.path)}

    def say_how_to_resume(self, env_step: int, changes: Mapping[str, float]) -> None:
        self.close()  # or the progress bar would be the last line
        command = training_command(self._config, {"resume": str(self._folder.path), **changes})
        logger.info(f"Saved at step {env_step:,}. Continue with:\n{command}")

    def close(self) -> None:
        if self._has_started:
            self._jsonl.close()
            while self._writers:
                self._close_writer(self._writers.pop())

    def _tell_writers(self, method: str, argument: Callable[[], object]) -> None:
        """Call this method of each writer that has it, with a fresh result of `argument`."""
        for writer in [writer for writer in self._writers if hasattr(writer, method)]:
            try:
                getattr(writer, method)(argument())
            except Exception as error:
                self._writers.remove(writer)
                self._on_error(error)
                if method != "start":
                    self._close_writer(writer)

    def _close_writer(self, writer: Writer) -> None:
        try:
            if hasattr(writer, "close"):
                with status("finishing the logs"):
                    writer.close()
        except Exception as error:  # must not hide the result or an earlier error
            logger.warning(f"{type(writer).__name__} failed as it closed: {error!r}")
