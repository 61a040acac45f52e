"""The plugin through which Hydra reads `conf/` and the user's `--config-dir`.

Hydra's own source has no limits on size, and silently misplaces a whole file whose `# @package`
line follows a BOM. This one can also give Hydra other contents than a file has on disk.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config.yaml_files import Values, not_a_config, parse_yaml, yaml_text
from pipeline.system.limits import check_expression
from pipeline.system.validation import leaves

INHERITED = "_inherited_"  # begins the name of a file that exists only in `Reading.replaced`
_ALWAYS_GLOBAL = ("experiment/", "tuned/", INHERITED)  # these need no `# @package _global_`


@dataclass
class Reading:
    """What Hydra is to read, and a record of what it has read. Files go by names like `env/ant`."""

    replaced: Mapping[str, Values] = field(default_factory=dict)
    only_defaults_lists: bool = False  # much quicker, where only the choice of files matters
    contents: dict[str, Values] = field(default_factory=dict)
    from_user: set[str] = field(default_factory=set)


_reading = ContextVar[Reading | None]("reading", default=None)
user_paths = ContextVar[set[Path] | None]("user_paths", default=None)


@contextlib.contextmanager
def reading_as(reading: Reading) -> Iterator[None]:
    token = _reading.set(reading)
    try:
        yield
    finally:
        _reading.reset(token)


class FileSource(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return "paceline"

    def is_config(self, config_path: str) -> bool:
        reading = _reading.get() or Reading()
        is_added = config_path.startswith(INHERITED) and config_path in reading.replaced
        return is_added or super().is_config(config_path)

    def load_config(self, config_path: str) -> ConfigResult:
        reading = _reading.get() or Reading()
        # `experiment=../ant` must work though there is no folder named experiment.
        path = Path(os.path.normpath(Path(self.path, self._normalize_file_name(config_path))))
        text = "" if config_path.startswith(INHERITED) else yaml_text(path)
        header = self._header(config_path, text)
        contents = reading.replaced.get(config_path, parse_yaml(text, path))
        self._note(config_path, path, reading)
        _check_interpolations(contents, path)

        if isinstance(contents, dict):
            reading.contents[config_path] = contents
            if reading.only_defaults_lists:
                contents = {"defaults": contents.get("defaults", [])}
        try:
            return ConfigResult(self.provider, self.full_path(), OmegaConf.create(contents), header)
        except (OmegaConfBaseException, RecursionError):
            raise not_a_config(path) from None

    def _header(self, name: str, text: str) -> dict[str, str | None]:
        header = self._get_header_dict(re.sub(r"\A\s*---", "", text))
        if header["package"] is None and name.startswith(_ALWAYS_GLOBAL):
            header["package"] = "_global_"
        return header

    def _note(self, name: str, path: Path, reading: Reading) -> None:
        if self.provider == "main":
            return
        reading.from_user.add(name)
        paths = user_paths.get()
        if paths is not None:
            paths.add(path)


def _check_interpolations(contents: object, path: Path) -> None:
    for _, value in leaves(contents):
        if isinstance(value, str) and "${" in value:
            check_expression(value, f"An interpolation in {path}")
