"""Taking a run folder for one process, and the small files that describe the run."""

import contextlib
import errno
import importlib.metadata
import json
import logging
import platform
import shlex
import traceback
from collections.abc import Mapping
from typing import Any, Self

import filelock

from pipeline.artifacts.writers.jsonl import METRICS_FILE
from pipeline.artifacts.writers.trackers import TRACKERS_FILE
from pipeline.config.launch import Launch, torchrun_id
from pipeline.config.overrides import as_overrides
from pipeline.config.own_runs import mark_as_own
from pipeline.config.references import fingerprints
from pipeline.config.stored import launch_record
from pipeline.config.yaml_files import dump_yaml
from pipeline.errors import ConfigError, PacelineError, RunError
from pipeline.system.files import write_atomically, writing
from pipeline.system.limits import MAX_FILE_BYTES, LimitError, check_size
from pipeline.system.messages import logger
from pipeline.system.validation import map_leaves

_LIBRARIES = ("paceline", "torch", "numpy", "gymnasium", "mujoco", "hydra-core")
_LONGEST_ERROR = 100_000  # characters, so that error.txt can be read again
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


class RunFolder:
    """A context that holds the folder's lock. The system drops it if we are killed."""

    def __init__(self, launch: Launch) -> None:
        self.path = launch.run_dir
        self._launch = launch
        self._created = [path for path in (self.path, *self.path.parents) if not path.exists()]
        self.resuming = launch.core.resume is not None or self._is_torchrun_restart()
        self._begun = False
        self._refuse_if_used()
        # A marker file in place of the system's lock would outlive a kill, and block the resume.
        self._lock = filelock.FileLock(self.path / ".lock", fallback_to_soft=False)
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(blocking=False)
            except filelock.Timeout:
                raise RunError(f"Another process is writing the run in {self.path}.") from None
            except (OSError, NotImplementedError) as error:
                if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
                    raise
                logger.warning(
                    f"The file system of {self.path} has no locks, so nothing keeps a second "
                    "process out of this run."
                )
        try:
            self._refuse_if_used()  # another run may have come and gone since the first look
            if not self.resuming:
                (self.path / TRACKERS_FILE).unlink(missing_ok=True)  # of a start that failed
                self._describe_launch()
                self._write_config(launch.values)  # so that a kill leaves a run
        except BaseException:
            self._lock.release()
            raise

    def __enter__(self) -> Self:
        logger.addFilter(self._redact_message)
        return self

    def __exit__(self, _: object, error: BaseException | None, *__: object) -> None:
        logger.removeFilter(self._redact_message)
        if isinstance(error, PacelineError):  # it may quote an env's keywords, and go to a log
            error.args = (self._launch.redacted(str(error)),)
        try:
            if isinstance(error, Exception) and self._begun:
                self._write_error(error)
            elif isinstance(error, Exception) and not self.resuming:
                self._withdraw()
        finally:
            self._lock.release()

    def begin(self) -> None:
        """Mark the run as under way, or under way again, once every part is built."""
        self._begun = True
        self._write_config(self._launch.stored)
        record = launch_record(self.path)
        now = fingerprints(self._launch.values)
        if now != record.get("fingerprints", {}):
            self._write_yaml("launch.yaml", record | {"fingerprints": now})
        for name in ("summary.json", "error.txt"):
            (self.path / name).unlink(missing_ok=True)

    def record_changes(self, env_step: int, changes: Mapping[str, tuple[Any, Any]]) -> None:
        """Add a resume's changes to `launch.yaml`, as `config.yaml` has only today's values."""
        record = launch_record(self.path)
        known = record["changes"] if isinstance(record.get("changes"), list) else []
        entries = [
            {"env_step": env_step, "key": key, "from": self._redacted(then), "to": now}
            for key, (then, now) in changes.items()
        ]
        if new := [entry for entry in entries if entry not in known]:
            self._write_yaml("launch.yaml", record | {"changes": known + new})

    def mark_as_clone(self) -> None:
        """Let `init_from` know it before any checkpoint is read."""
        self._write_yaml("launch.yaml", launch_record(self.path) | {"is_clone": True})

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        write_atomically(self.path / "summary.json", json.dumps(summary, indent=2).encode() + b"\n")

    def _write_error(self, error: Exception) -> None:
        ours = isinstance(error, PacelineError)
        text = f"{error}\n" if ours else "".join(traceback.format_exception(error))
        text = self._launch.redacted(text)[-_LONGEST_ERROR:]
        with contextlib.suppress(RunError):  # the error may be that the disk is full
            write_atomically(self.path / "error.txt", text.encode(errors="replace"))

    def _redact_message(self, record: logging.LogRecord) -> bool:
        """A warning may quote an env's traceback. Other lines have paths that must stay usable."""
        if record.levelno >= logging.WARNING:
            record.msg = self._launch.redacted(record.getMessage())
            record.args = ()
        return True

    def _redacted(self, old_value: object) -> object:
        """Hide a secret that was once written out, and now comes from a variable."""

        def redact(_: tuple, value: object) -> object:
            return self._launch.redacted(value) if isinstance(value, str) else value

        return map_leaves(redact, old_value)

    def _withdraw(self) -> None:
        """A new run could not start: leave the folder free for the corrected command."""
        for name in ("config.yaml", "launch.yaml"):
            (self.path / name).unlink(missing_ok=True)
        self._lock.release()  # Windows cannot delete an open file
        with contextlib.suppress(OSError):
            (self.path / ".lock").unlink(missing_ok=True)
            for path in self._created:
                path.rmdir()

    def _refuse_if_used(self) -> None:
        if self.resuming or not self.path.is_dir():
            return
        names = {entry.name for entry in self.path.iterdir()} - {".lock", ".hydra"}
        names -= self._unused()
        if not all(name.startswith(".") and name.endswith(".tmp") for name in names):
            advice = "."
            if (self.path / "config.yaml").exists():
                [override] = as_overrides({"resume": str(self.path)})
                advice = f", or continue that run with {shlex.quote(override)}"
            raise ConfigError(
                f"The run folder {self.path} is already in use. "
                f"Choose another with hydra.run.dir=DIR{advice}"
            )

    def _unused(self) -> set[str]:
        """The files of a run that failed before its first update, and so has nothing to lose."""
        metrics = self.path / METRICS_FILE
        has_rows = metrics.exists() and metrics.stat().st_size > 0
        if has_rows or not (self.path / "launch.yaml").exists():
            return set()
        events = [path.name for path in self.path.glob("events.out.tfevents.*")]
        own = "config.yaml", "launch.yaml", "error.txt", "curve.png", "wandb"
        return {*own, *events, METRICS_FILE, TRACKERS_FILE}

    def _is_torchrun_restart(self) -> bool:
        agent = torchrun_id()
        if agent is None or not (self.path / "config.yaml").exists():
            return False
        # The restart count alone would also let a refused launch in, on its second attempt.
        return launch_record(self.path).get("torchrun") == agent

    def _describe_launch(self) -> None:
        versions = {"python": platform.python_version()}
        for name in _LIBRARIES:
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                versions[name] = importlib.metadata.version(name)
        record = {"choices": self._launch.choices, "versions": versions, "torchrun": torchrun_id()}
        self._write_yaml("launch.yaml", record)

    def _write_config(self, stored: Mapping[str, Any]) -> None:
        """Write `config.yaml`, unless it would be too large to read again."""
        check_size(stored, "The config")
        if len(dump_yaml(stored).encode()) > MAX_FILE_BYTES:
            raise LimitError(f"The config would be larger than {MAX_FILE_BYTES:,} bytes.")
        mark_as_own(stored)
        self._write_yaml("config.yaml", stored)

    def _write_yaml(self, name: str, values: Mapping[str, Any]) -> None:
        write_atomically(self.path / name, dump_yaml(values).encode())
