"""Everything that a run writes as it goes: rows of metrics, checkpoints and the summary."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor

from pipeline.artifacts.checkpoints import save_checkpoint
from pipeline.artifacts.folder import RunFolder
from pipeline.artifacts.resume import data_checksum, training_command
from pipeline.artifacts.writers.jsonl import JsonlWriter, counter_totals, recent_train_return
from pipeline.artifacts.writers.writer import RunInfo, Writer
from pipeline.config.launch import Launch
from pipeline.config.stored import changed_settings
from pipeline.spaces.layout import Layout
from pipeline.system.messages import logger
from pipeline.system.validation import to_plain


class NoRecorder:
    """What the ranks other than 0 have."""

    def start(self, checkpoint: dict[str, Any] | None) -> None:
        pass

    def log(self, row: dict[str, Any]) -> None:
        pass

    def save_last(self, env_step: int, weights: dict[str, Tensor], state: dict[str, Any]) -> None:
        pass

    def keep(self, env_step: int, weights: dict[str, Tensor]) -> None:
        pass

    def summarise(self, summary: dict[str, Any]) -> dict[str, Any]:
        return {}

    def say_how_to_resume(self, env_step: int, changes: Mapping[str, float] = {}) -> None:
        pass

    def close(self) -> None:
        pass


class Recorder(NoRecorder):
    def __init__(
        self,
        launch: Launch,
        layout: Layout,
        folder: RunFolder,
        writers: Sequence[Writer],
        on_error: Callable[[Exception], None],
    ) -> None:
        """A writer that raises is dropped, and `on_error` can save the run before it stops."""
        self._folder, self._writers, self._on_error = folder, list(writers), on_error
        self._config = config = launch.config
        self._header: dict[str, Any] = {"config": launch.stored, "spaces": layout.to_plain()}
        self._header["data_checksum"] = (
            None if layout.provenance else data_checksum(config.env.data)
        )
        self._jsonl: Any = None

    def start(self, checkpoint: dict[str, Any] | None) -> None:
        """Winds the folder back to `checkpoint`, or to the beginning if there is none."""
        saved = checkpoint or {"env_step": 0, "training": {"metrics_rows": 0}}
        if checkpoint is not None:
            changes = changed_settings(checkpoint["config"], self._header["config"])
            self._folder.record_changes(saved["env_step"], changes)
        self._folder.begin()
        self._jsonl = JsonlWriter(self._folder.path, saved["training"]["metrics_rows"])
        run = RunInfo(self._folder.path, to_plain(self._header["config"]), saved["env_step"])
        self._tell_writers("start", lambda: run)

    def log(self, row: dict[str, Any]) -> None:
        row = {key: value for key, value in row.items() if math.isfinite(value)}  # JSON has no NaN
        self._jsonl.write(row)
        self._tell_writers("write", row.copy)

    def save_best(self, contents: dict[str, Any]) -> None:
        save_checkpoint(self._folder.path, "best", self._header | contents)

    def keep(self, env_step: int, weights: dict[str, Tensor]) -> None:
        contents = {"env_step": env_step, "model": weights}
        save_checkpoint(self._folder.path, f"step_{env_step}", self._header | contents)

    def save_last(self, env_step: int, weights: dict[str, Tensor], state: dict[str, Any]) -> None:
        self._jsonl.sync()
        state = state | {"metrics_rows": self._jsonl.rows}
        contents = {"env_step": env_step, "model": weights, "training": state}
        save_checkpoint(self._folder.path, "last", self._header | contents)

    def summarise(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Writes `summary.json`, and returns what `pipeline.train` does."""
        if counters := counter_totals(self._folder.path):
            summary = summary | {"counters": counters}
        if not self._config.evaluator.enabled:
            summary = summary | {"train_return": recent_train_return(self._folder.path)}
        self._folder.write_summary(summary)
        return summary | {"run_dir": str(self._folder.path)}

    def say_how_to_resume(self, env_step: int, changes: Mapping[str, float] = {}) -> None:
        self.close()  # or the progress bar would be the last line
        command = training_command(self._config, {"resume": str(self._folder.path), **changes})
        logger.info(f"Saved at step {env_step:,}. Continue with:\n{command}")

    def close(self) -> None:
        if self._jsonl is not None:
            self._jsonl.close()
            while self._writers:
                self._close_writer(self._writers.pop())

    def _tell_writers(self, method: str, argument: Callable[[], Any]) -> None:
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
            getattr(writer, "close", lambda: None)()
        except Exception as error:  # must not hide the result or an earlier error
            logger.warning(f"{type(writer).__name__} failed as it closed: {error!r}")
