"""A Hydra of our own. Its state is global, and a sweep or the user's program may be using it."""

import contextlib
import copy
import threading
from collections.abc import Iterator
from pathlib import Path

from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins, SourcesRegistry
from hydra.core.singleton import Singleton
from omegaconf import OmegaConf
from omegaconf.basecontainer import BaseContainer

from pipeline.config.file_source import FileSource, user_paths
from pipeline.config.interpolation import limited_interpolation
from pipeline.config.launch import launch_id
from pipeline.config.parts import CONF_DIR

_LOCK = threading.RLock()


@contextlib.contextmanager
def fresh_hydra() -> Iterator[None]:
    """Set aside any Hydra in use, for one that is not yet initialised.

    `Singleton.set_state` would give the caller back only copies of its objects.
    """
    with _LOCK:
        ours = {
            Plugins: Plugins.instance(),
            ConfigStore: ConfigStore.instance(),
            SourcesRegistry: copy.deepcopy(SourcesRegistry.instance()),
        }
        instances = Singleton._instances
        resolvers = BaseContainer._resolvers
        Singleton._instances = ours  # type: ignore[assignment]
        BaseContainer._resolvers = dict(resolvers)
        try:
            SourcesRegistry.instance().register(FileSource)
            OmegaConf.register_new_resolver("launch_id", launch_id, replace=True, use_cache=True)
            yield
        finally:
            Singleton._instances = instances
            BaseContainer._resolvers = resolvers


@contextlib.contextmanager
def own_hydra(conf_dir: Path = CONF_DIR) -> Iterator[None]:
    """Initialise a fresh Hydra on `conf_dir`, within the limits on a config's size."""
    with fresh_hydra(), limited_interpolation():
        # This is `hydra.initialize_config_dir`, which takes no other source than Hydra's own.
        version.setbase("1.3")
        search_path = create_config_search_path(f"{FileSource.scheme()}://{conf_dir}")
        Hydra.create_main_hydra2("app", search_path)
        yield


@contextlib.contextmanager
def noting_user_files() -> Iterator[set[Path]]:
    """Give a set that gains each file that Hydra reads from `--config-dir`."""
    paths: set[Path] = set()
    token = user_paths.set(paths)
    try:
        yield paths
    finally:
        user_paths.reset(token)
