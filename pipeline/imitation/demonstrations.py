"""A Minari dataset as arrays in an env's layout, read a few episodes at a time."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from pipeline.errors import ConfigError, EnvError
from pipeline.imitation.store import open_dataset, reading
from pipeline.spaces.layout import Layout, take_rows
from pipeline.spaces.observations import MASK_KEY, Arrays
from pipeline.spaces.tree import Leaf, label, leaves, without_text

_CHUNK_BYTES = 2**25


class Chunk(NamedTuple):
    """Whole episodes, with a row for each step."""

    obs: Arrays
    action: np.ndarray  # as the policy's rows
    total_reward: float


class Demonstrations:
    def __init__(self, dataset_id: str, layout: Layout, env_id: str) -> None:
        self.id = dataset_id
        self._layout = layout
        self._storage = open_dataset(dataset_id)
        with reading(dataset_id):
            self.episodes = int(self._storage.total_episodes)
            self.steps = int(self._storage.total_steps)
            observed = without_text(self._storage.observation_space)
            difference = _difference("observation", observed, layout.observation_space)
            acted = self._storage.action_space
            difference = difference or _difference("action", acted, layout.codec.space)
        if difference:
            raise ConfigError(f"data: '{dataset_id}' does not fit {env_id}: {difference}.")
        self._chunk_steps = _CHUNK_BYTES // (layout.dtype.itemsize + 4 * layout.codec.width)
        self._kept: dict[tuple[int, ...], Chunk] = {}

    def chunks(self, episodes: Sequence[int]) -> Iterator[Chunk]:
        """Yield these episodes in order. Those of a small dataset come sorted, as one chunk."""
        if self.steps > self._chunk_steps:
            yield from self._read(episodes)
            return
        key = tuple(sorted(episodes))
        if key not in self._kept:
            self._kept[key] = _joined(list(self._read(key)))
        yield self._kept[key]

    def _read(self, episodes: Sequence[int]) -> Iterator[Chunk]:
        waiting: list[Chunk] = []
        steps = 0
        with reading(self.id):
            for episode in self._storage.get_episodes(episodes):
                waiting.append(self._converted(episode))
                steps += len(waiting[-1].action)
                if steps >= self._chunk_steps:
                    yield _joined(waiting)
                    steps = 0
        if waiting:
            yield _joined(waiting)

    def _converted(self, episode: dict[str, Any]) -> Chunk:
        layout = self._layout
        steps = len(episode["rewards"])
        try:
            if layout.masks_by_method:
                obs = layout.read_fields(episode["observations"], batch=(steps + 1,))
                obs[MASK_KEY] = self._masks(episode, steps + 1)
            else:
                obs = layout.read(episode["observations"], batch=(steps + 1,))
            obs = layout.cast(take_rows(obs, slice(steps)))
            if fault := layout.find_fault(obs, acting=None):
                raise EnvError(f"step {fault.row} has {fault.what}.")
            action = layout.codec.encode(episode["actions"], steps)
        except EnvError as error:
            raise EnvError(f"in episode {episode['id']}, {error}") from None
        return Chunk(obs, action, float(np.sum(episode["rewards"])))

    def _masks(self, episode: dict[str, Any], rows: int) -> np.ndarray:
        """Return the masks in `infos`. Without any, every action counts as allowed."""
        mask_format = self._layout.mask_format
        masks = (episode["infos"] or {}).get(MASK_KEY)
        if isinstance(masks, np.ndarray) and masks.shape == (rows, mask_format.size):
            return masks  # joined already, as `evaluate` records them
        return mask_format.join(masks, (rows,))


def _joined(pieces: list[Chunk]) -> Chunk:
    """Join the pieces, and empty their list so that they are freed."""
    chunk = Chunk(
        obs={key: np.concatenate([piece.obs[key] for piece in pieces]) for key in pieces[0].obs},
        action=np.concatenate([piece.action for piece in pieces]),
        total_reward=sum(piece.total_reward for piece in pieces),
    )
    pieces.clear()
    return chunk


def _difference(root: str, given: spaces.Space, wanted: spaces.Space) -> str | None:
    """Name the first leaf in which the dataset's space differs from the env's."""
    theirs = dict(leaves(given, root))
    ours = dict(leaves(wanted, root))
    for path in ours | theirs:
        if not _is_same(theirs.get(path), ours.get(path), compares_bounds=root == "action"):
            return (
                f"{label(root, path)} is {theirs.get(path, 'missing')} in the dataset, and "
                f"{ours.get(path, 'missing')} in the env"
            )
    return None


def _is_same(theirs: Leaf | None, ours: Leaf | None, compares_bounds: bool) -> bool:
    if not isinstance(theirs, spaces.Box) or not isinstance(ours, spaces.Box):
        return bool(theirs == ours)
    if theirs.shape != ours.shape or (theirs.dtype == np.uint8) != (ours.dtype == np.uint8):
        return False
    return not compares_bounds or np.allclose([theirs.low, theirs.high], [ours.low, ours.high])
