"""A Hydra of our own. Its state is global, and a sweep or the user's program may be using it."""

import contextlib
import copy
import os
import re
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

import hydra
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins, SourcesRegistry
from hydra.core.singleton import Singleton
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from omegaconf.basecontainer import BaseContainer

from pipeline.config.interpolation import limited_interpolation
from pipeline.config.launch import launch_id
from pipeline.config.parts import CONF_DIR
from pipeline.config.yaml_files import parse_yaml, read_text

_LOCK = threading.RLock()
_files_read = ContextVar[set[Path] | None]("files_read", default=None)


class UserFiles(FileConfigSource):
    """The source for `--config-dir`. Hydra's own, which reads `conf/`, takes only plain UTF-8, and
    misplaces a whole file whose `# @package` line follows a BOM."""

    @staticmethod
    def scheme() -> str:
        return "paceline"

    def load_config(self, config_path: str) -> ConfigResult:
        # `experiment=../ant` must work though there is no folder named experiment.
        path = Path(os.path.normpath(Path(self.path, self._normalize_file_name(config_path))))
        text = read_text(path)
        if (noted := _files_read.get()) is not None:
            noted.add(path)
        header = self._get_header_dict(re.sub(r"\A\s*---", "", text))
        if config_path.startswith(("experiment/", "tuned/")):  # these can mean nothing else
            header["package"] = header["package"] or "_global_"
        return ConfigResult(self.provider, self.full_path(), parse_yaml(text, path), header)


@contextlib.contextmanager
def noting_user_files() -> Iterator[set[Path]]:
    """Gives a set that gains each file that Hydra reads from `--config-dir`."""
    paths: set[Path] = set()
    token = _files_read.set(paths)
    try:
        yield paths
    finally:
        _files_read.reset(token)


@contextlib.contextmanager
def fresh_hydra() -> Iterator[None]:
    """Not yet initialised. `Singleton.set_state` would give the caller back only copies."""
    with _LOCK:
        kept = {Plugins: Plugins.instance(), ConfigStore: ConfigStore.instance()}
        kept[SourcesRegistry] = copy.deepcopy(SourcesRegistry.instance())
        instances, resolvers = Singleton._instances, BaseContainer._resolvers
        Singleton._instances, BaseContainer._resolvers = kept, dict(resolvers)  # type: ignore
        try:
            SourcesRegistry.instance().register(UserFiles)
            OmegaConf.register_new_resolver("launch_id", launch_id, replace=True, use_cache=True)
            yield
        finally:
            Singleton._instances, BaseContainer._resolvers = instances, resolvers


@contextlib.contextmanager
def own_hydra(conf_dir: Path = CONF_DIR) -> Iterator[None]:
    with fresh_hydra(), limited_interpolation():
        hydra.initialize_config_dir(str(conf_dir), version_base="1.3")
        yield
