"""A sweep's folder. Under `.sweep/` it keeps what lets the same command go on with it."""

import contextlib
import errno
import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeVar

import filelock

from pipeline.commands.sweep.config_files import ConfigFiles, Copy
from pipeline.commands.sweep.plan import STATE_FOLDER
from pipeline.config import own_runs
from pipeline.config.trust import TRUST_VARIABLE, UntrustedError, is_vouched_for
from pipeline.errors import ConfigError, RunError
from pipeline.system.files import write_atomically, writing
from pipeline.system.messages import logger
from pipeline.system.validation import from_plain

T = TypeVar("T")

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
# These say where the jobs run, and not what they learn.
_FREE_KEYS = ("hydra/launcher", "hydra.launcher.", "hydra.sweep.dir", "hydra.verbose")


@dataclass(frozen=True)
class Record:
    """How the sweep began."""

    overrides: list[str]
    folder: str
    working_folder: str
    config_dir: str | None
    config_dir_in_copy: str | None
    seed: int  # for `shuffle` and Optuna, which must choose the same again


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = path / STATE_FOLDER
        self._record_file = self.state / "sweep.json"

    def has_begun(self) -> bool:
        return self._record_file.is_file()

    def require_free(self) -> None:
        if not self.path.exists() or self.state.is_dir():
            return
        if not self.path.is_dir() or any(self.path.iterdir()):
            raise ConfigError(
                f"The sweep folder {self.path} is already in use. Choose another with "
                "hydra.sweep.dir=DIR, or continue runs in it with -m resume=DIR/0,DIR/1"
            )

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(locked(self.state / "lock", wait=False))
            except filelock.Timeout:
                raise RunError(f"Another process is running the sweep in {self.path}.") from None
            yield

    def begin(
        self, overrides: Sequence[str], config_dir: Path | None, used: Iterable[Path]
    ) -> None:
        """`used` are the user's config files that the sweep reads."""
        with writing(self.state):  # of a start that came to nothing
            shutil.rmtree(self.state / "files", ignore_errors=True)
            (self.state / "jobs.json").unlink(missing_ok=True)
            for path in list(self.path.rglob("error.txt")):
                path.unlink()
        copy = Copy.make(self.state / "files", config_dir, used)
        record = Record(
            overrides=list(overrides),
            folder=str(self.path.resolve()),
            working_folder=str(Path.cwd()),
            config_dir=None if config_dir is None else str(config_dir.resolve()),
            config_dir_in_copy=copy.config_dir,
            seed=secrets.randbits(31),
        )
        own_runs.record(self._entry(record))
        write_json(self._record_file, asdict(record))

    def withdraw(self) -> None:
        """No job could start: leave the folder free for the corrected command or files."""
        self._record_file.unlink(missing_ok=True)

    def record(self) -> Record:
        return read_json(self._record_file, Record)

    def require_same_command(self, overrides: Sequence[str], config_dir: Path | None) -> None:
        record = self.record()
        then = _settings(record.overrides)
        now = _settings(overrides)
        if not _is_same_config_dir(record, config_dir):
            then["--config-dir"] = f"--config-dir {record.config_dir or '(none)'}"
            now["--config-dir"] = f"--config-dir {config_dir or '(none)'}"
        for key in then | now:
            if then.get(key) != now.get(key):
                raise ConfigError(
                    f"The sweep folder {self.path} is already in use by another command, which "
                    f"had {then.get(key, f'no {key}'):.200} where this one has "
                    f"{now.get(key, 'none'):.200}. Give that command again to go on with it, or "
                    "choose another folder with hydra.sweep.dir=DIR"
                )

    def fixed_files(self, config_dir: Path | None) -> ConfigFiles:
        """The config files as they were when the sweep began. Such files can name any code."""
        record = self.record()
        copy = self._copy(record)
        changed = copy.changed_originals(config_dir)
        if changed and not self._is_own(record):
            raise UntrustedError(
                f"{self.path} is not known as a sweep of yours, and its copy of {changed[0]} "
                f"differs from that file, so nothing in it was run. If you trust {copy.folder}, "
                f"set the environment variable {TRUST_VARIABLE}={self.path}"
            )
        return copy.files

    def mention_changes(self, config_dir: Path | None) -> None:
        if changed := self._copy(self.record()).changed_originals(config_dir):
            logger.info(
                f"{changed[0]} has changed since the sweep began. Its jobs keep the values of "
                "then. For the new ones, start a sweep in another folder."
            )

    def working_folder(self) -> Path:
        """Where the command's relative paths and modules are. A moved sweep has left that."""
        record = self.record()
        first = Path(record.working_folder)
        if record.folder == str(self.path.resolve()) and first.is_dir() and self._is_own(record):
            return first
        return Path.cwd()

    def _copy(self, record: Record) -> Copy:
        place = record.config_dir_in_copy
        if place is not None and not lies_within(place):
            raise RunError(f"{self._record_file} is damaged.")
        return Copy(self.state / "files", place)

    def _is_own(self, record: Record) -> bool:
        return is_vouched_for(self.path) or own_runs.is_recorded(self._entry(record))

    def _entry(self, record: Record) -> bytes:
        files = [(path.as_posix(), text) for path, text in self._copy(record).contents().items()]
        return ascii((asdict(record), files)).encode()


@contextlib.contextmanager
def locked(path: Path, wait: bool) -> Iterator[None]:
    """The system drops the lock if we are killed. Some file systems have none to give."""
    lock = filelock.FileLock(path, fallback_to_soft=False)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire(blocking=wait)
    except filelock.Timeout:
        raise
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
            raise RunError(f"Cannot lock {path}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def lies_within(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def read_json(path: Path, kind: type[T]) -> T:
    try:
        return from_plain(kind, json.loads(path.read_bytes()))
    except (OSError, ValueError, RecursionError, ConfigError) as error:
        raise RunError(f"Cannot read {path}: {error}") from None


def write_json(path: Path, values: object) -> None:
    write_atomically(path, json.dumps(values, indent=2).encode() + b"\n")


def _settings(overrides: Sequence[str]) -> dict[str, str]:
    by_key = {word.partition("=")[0].lstrip("+"): word for word in overrides}
    return {key: word for key, word in by_key.items() if not key.startswith(_FREE_KEYS)}


def _is_same_config_dir(record: Record, config_dir: Path | None) -> bool:
    """The same folder, or the same name for one, as in a project that has moved."""
    if record.config_dir is None or config_dir is None:
        return record.config_dir is None and config_dir is None
    name = os.path.relpath(record.config_dir, record.working_folder)
    return config_dir.resolve() in (Path(record.config_dir), Path(name).resolve())
