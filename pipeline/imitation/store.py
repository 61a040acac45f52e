"""Opening and creating datasets in Minari's local store. Nothing is downloaded."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import gymnasium as gym

from pipeline.errors import ConfigError, PacelineError, missing_extra
from pipeline.spaces.layout import Layout
from pipeline.spaces.tree import children
from pipeline.system.files import writing

try:
    import h5py  # noqa: F401 - Minari would look for it only later
    import minari
    from minari.dataset.minari_dataset import DATASET_ID_RE
    from minari.dataset.minari_storage import MinariStorage
    from minari.storage.datasets_root_dir import get_dataset_path
except ImportError:
    raise missing_extra("A Minari dataset", "minari") from None


def open_dataset(dataset_id: str) -> MinariStorage:
    """Open only its arrays. The env that it names is neither imported nor made."""
    folder = _folder(dataset_id, "data")
    if not (folder / "data").is_dir():
        raise ConfigError(
            f"data: there is no dataset '{dataset_id}' in {get_dataset_path()}. Fetch one with "
            "minari download, record one with paceline evaluate dataset=ID, or set "
            "MINARI_DATASETS_PATH."
        )
    with reading(dataset_id):
        metadata = MinariStorage.read_raw_metadata(folder / "data")
        if not {"observation_space", "action_space"} <= metadata.keys():
            raise ConfigError(
                f"data: '{dataset_id}' does not state its spaces, and Minari would run the env "
                "that it names to find them. Save it again with a recent Minari."
            )
        return MinariStorage.read(folder / "data")


@contextlib.contextmanager
def reading(dataset_id: str) -> Iterator[None]:
    """Blame the dataset for whatever goes wrong in the block."""
    try:
        yield
    except ConfigError:
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, PacelineError) else repr(error)
        raise ConfigError(f"data: cannot read '{dataset_id}': {reason:.300}") from None


@contextlib.contextmanager
def new_dataset(dataset_id: str, layout: Layout, description: str) -> Iterator[MinariStorage]:
    """Yield an empty dataset, which appears in the store only if the block succeeds."""
    folder = _folder(dataset_id, "dataset")
    if folder.exists():
        raise ConfigError(f"dataset: {folder} exists. Choose another id, or delete it.")
    _require_plain_keys(layout.observation_space, "observation")
    _require_plain_keys(layout.codec.space, "action")
    with writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=".", dir=folder.parent))
    try:
        # JPEG, Minari's default for images, would change what the agent saw.
        spaces = layout.observation_space, layout.codec.space
        storage = MinariStorage.new(draft / "data", *spaces, jpeg_encoding=False)
        about = {"dataset_id": dataset_id, "description": description}
        storage.update_metadata(about | {"minari_version": minari.__version__})
        yield storage
        with writing(folder):
            folder.mkdir()
            (draft / "data").rename(folder / "data")
    finally:
        shutil.rmtree(draft)


def _require_plain_keys(space: gym.Space, name: str) -> None:
    """Minari names a group of its HDF5 file after each key."""
    for key, subspace in (children(space) or {}).items():
        if isinstance(space, gym.spaces.Dict) and (not isinstance(key, str) or "/" in key):
            raise ConfigError(
                f"dataset: Minari cannot store {name}[{key!r}]. Rename that key to a string "
                "without '/', in one of env.wrappers."
            )
        _require_plain_keys(subspace, f"{name}[{key!r}]")


def _folder(dataset_id: str, key: str) -> Path:
    match = DATASET_ID_RE.fullmatch(dataset_id)
    if match is None or match["version"] is None:
        raise ConfigError(f"{key}: '{dataset_id}' is not a Minari id, such as hopper/mine-v0.")
    with writing(Path(dataset_id)):  # Minari creates its store on the way
        return get_dataset_path(dataset_id)
