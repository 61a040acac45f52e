"""Taking a run folder for one process, and the small files that describe the run."""

import contextlib
import importlib.metadata
import json
import platform
import traceback
from collections.abc import Mapping
from typing import Any, Self

import filelock

from pipeline.config.launch import Launch, torchrun_id
from pipeline.config.yaml_files import dump_yaml, read_yaml
from pipeline.errors import ConfigError, PacelineError, RunError
from pipeline.system.files import write_atomically, writing
from pipeline.system.validation import to_plain

_LIBRARIES = ("paceline", "torch", "numpy", "gymnasium", "mujoco", "hydra-core")


class RunFolder:
    """A context that holds the folder's lock. The system drops it if we are killed."""

    def __init__(self, launch: Launch) -> None:
        self.path, self._launch = launch.run_dir, launch
        self._created = [path for path in (self.path, *self.path.parents) if not path.exists()]
        self.resuming = launch.core.resume is not None or self._is_torchrun_restart()
        self._begun = False
        self._refuse_if_used()
        self._lock = filelock.FileLock(self.path / ".lock")
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(blocking=False)
            except filelock.Timeout:
                raise RunError(f"Another process is writing the run in {self.path}.") from None
        try:
            self._refuse_if_used()  # another run may have come and gone since the first look
            if not self.resuming:
                self._describe_launch()
                self._write_yaml("config.yaml", launch.values)  # so that a kill leaves a run
        except BaseException:
            self._lock.release()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, *__: object) -> None:
        try:
            if isinstance(error, Exception) and self._begun:
                self._write_error(error)
            elif isinstance(error, Exception) and not self.resuming:
                self._withdraw()
        finally:
            self._lock.release()

    def begin(self) -> None:
        """Every part is built, and the run is under way, perhaps again."""
        self._begun = True
        self._write_yaml("config.yaml", to_plain(self._launch.config) | {"resume": None})
        for name in ("summary.json", "error.txt"):
            (self.path / name).unlink(missing_ok=True)

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        write_atomically(self.path / "summary.json", json.dumps(summary, indent=2).encode() + b"\n")

    def _write_error(self, error: Exception) -> None:
        ours = isinstance(error, PacelineError)
        text = f"{error}\n" if ours else "".join(traceback.format_exception(error))
        with contextlib.suppress(RunError):  # the error may be that the disk is full
            write_atomically(self.path / "error.txt", text.encode(errors="replace"))

    def _withdraw(self) -> None:
        """A new run could not start: leave the folder free for the corrected command."""
        for name in ("config.yaml", "launch.yaml", ".lock"):
            (self.path / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for path in self._created:
                path.rmdir()

    def _refuse_if_used(self) -> None:
        if self.resuming or not self.path.is_dir():
            return
        # A run killed before its config was complete has left nothing to resume, or to lose.
        leftovers = (".lock", ".hydra", ".launch.yaml.tmp", "launch.yaml", ".config.yaml.tmp")
        if any(entry.name not in leftovers for entry in self.path.iterdir()):
            has_run = (self.path / "config.yaml").exists()
            raise ConfigError(
                f"The run folder {self.path} is already in use. "
                "Choose another with hydra.run.dir=DIR"
                + (f", or continue that run with resume={self.path}" if has_run else ".")
            )

    def _is_torchrun_restart(self) -> bool:
        agent, record = torchrun_id(), self.path / "launch.yaml"
        if agent is None or not (record.exists() and (self.path / "config.yaml").exists()):
            return False
        # The restart count alone would also let a refused launch in, on its second attempt.
        return read_yaml(record).get("torchrun") == agent

    def _describe_launch(self) -> None:
        versions = {"python": platform.python_version()}
        for name in _LIBRARIES:
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                versions[name] = importlib.metadata.version(name)
        record = {"choices": self._launch.choices, "versions": versions, "torchrun": torchrun_id()}
        self._write_yaml("launch.yaml", record)

    def _write_yaml(self, name: str, values: Mapping[str, Any]) -> None:
        write_atomically(self.path / name, dump_yaml(values).encode())
