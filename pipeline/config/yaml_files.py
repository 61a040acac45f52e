"""Reading YAML as editors really save it, for Hydra and for ourselves."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.core_plugins import file_config_source
from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.errors import ConfigError
from pipeline.system.text import decode


def read_text(path: Path) -> str:
    """The text of a file, without its BOM or carriage returns."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    return decode(data).replace("\r\n", "\n").replace("\r", "\n")


def read_yaml(path: Path) -> dict[str, Any]:
    values = OmegaConf.to_container(_parse(read_text(path), path))
    if not isinstance(values, dict):
        raise ConfigError(f"{path} must hold keys and values, not a list.")
    return {str(key): value for key, value in values.items()}


def dump_yaml(values: Mapping[str, Any]) -> str:
    """Quoted so that `read_yaml` gets back the same types: the text "1e3" stays text."""
    return OmegaConf.to_yaml(dict(values))


def _parse(text: str, path: Path) -> DictConfig | ListConfig:
    try:
        return OmegaConf.create(text)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{path}{line}: this is not valid YAML ({error.problem}).") from None
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError, RecursionError):
        raise ConfigError(f"{path} is not a YAML file of keys and values.") from None


class FileConfigSource(file_config_source.FileConfigSource):
    """Hydra's own reader misses a `# @package` line behind a BOM, and misplaces the whole file.

    Hydra's registry keeps a replacement only if it has the name of the class that it replaces.
    """

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        if not path.exists():
            return super().load_config(config_path)  # raises what Hydra expects
        text = read_text(path)
        header = self._get_header_dict(re.sub(r"\A\s*---", "", text))
        if config_path.startswith(("experiment/", "tuned/")):  # these can mean nothing else
            header["package"] = header["package"] or "_global_"
        return ConfigResult(
            config=_parse(text, path),
            path=f"{self.scheme()}://{self.path}",
            provider=self.provider,
            header=header,
        )


def install_reader() -> None:
    SourcesRegistry.instance().types["file"] = FileConfigSource
