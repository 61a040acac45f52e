"""Noticing what was written to an `MjModel`, quickly enough to look several times in a step."""

import ctypes
import operator
import struct
import zlib
from collections.abc import Iterable
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco.batch import MODEL_FIELDS

_BULKY_BYTES = 1 << 16
_SAMPLES = 509  # of the values of a bulky array
_ALIGNMENT = 64  # MuJoCo leaves smaller gaps than this between neighbouring arrays
_OPTIONS = sorted(name for name in MODEL_FIELDS if name.startswith("opt."))


def read_field(model: mujoco.MjModel, name: str) -> np.ndarray:
    return np.asarray(operator.attrgetter(name)(model))


def write_field(model: mujoco.MjModel, name: str, values: np.ndarray) -> None:
    if np.ndim(values):
        read_field(model, name)[:] = values
    else:
        setattr(model.opt, name.removeprefix("opt."), values.item())


def differs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each element. NaN equals itself."""
    return (first != second) & ((first == first) | (second == second))


class Change(NamedTuple):
    before: np.ndarray
    where: np.ndarray  # a mask of the elements that have changed


class ModelWatch:
    """Watches the options and all arrays, but for bounding volumes, which follow the others.

    Large meshes and textures are only sampled, except by `bulky_changes`.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        self._options = model.opt
        names = [name for name in dir(model) if not name.startswith(("_", "bvh_"))]
        arrays = {name: getattr(model, name) for name in names}
        arrays = {name: a for name, a in arrays.items() if isinstance(a, np.ndarray) and a.size}
        self._bulky = {name: array for name, array in arrays.items() if _is_bulky(name, array)}
        self._samples = {
            name: array.reshape(-1)[:: array.size // _SAMPLES]
            for name, array in self._bulky.items()
        }
        whole = {name: array for name, array in arrays.items() if name not in self._bulky}
        options = {name: read_field(model, name) for name in _OPTIONS}
        vectors = {name: array for name, array in options.items() if array.ndim}
        self._scalars = [name for name in options if name not in vectors]
        self._read_scalars = operator.attrgetter(*(n.removeprefix("opt.") for n in self._scalars))
        self._views = whole | vectors | self._samples
        self._pack_scalars = struct.Struct(f"{len(self._scalars)}d").pack
        self._memory = [
            (ctypes.c_char * (end - start)).from_address(start)
            for start, end in _spans([*whole.values(), *vectors.values()])
        ]
        self._known = self._contents()
        self._remember_fingerprint()
        self._checksums = self._bulky_checksums()

    def changes(self) -> dict[str, Change]:
        """The fields that have changed since the last call."""
        if self._known_fingerprint == self._fingerprint():
            return {}
        self._remember_fingerprint()
        before = self._known
        self._known = self._contents()
        changes = {}
        for name, contents in self._known.items():
            if contents != before[name]:
                now = self._read(name)
                then = np.ndarray(now.shape, now.dtype, before[name])
                changes[name] = Change(then, differs(now, then))
        return changes

    def bulky_changes(self) -> list[str]:
        """Reads every byte of the large meshes and textures."""
        before = self._checksums
        self._checksums = self._bulky_checksums()
        return [name for name in before if before[name] != self._checksums[name]]

    def overwrite(self, fields: dict[str, np.ndarray]) -> None:
        """Write values that are not to count as changes. Call `changes` first."""
        for name, values in fields.items():
            write_field(self._model, name, values)
            self._known[name] = self._read(name).tobytes()
        if fields:
            self._remember_fingerprint()

    def _read(self, name: str) -> np.ndarray:
        return self._views[name] if name in self._views else read_field(self._model, name)

    def _contents(self) -> dict[str, bytes]:
        return {name: self._read(name).tobytes() for name in (*self._views, *self._scalars)}

    def _fingerprint(self) -> list[bytes | ctypes.Array]:
        """Return the model's own memory, and copies of the values that lie scattered."""
        samples = [sample.tobytes() for sample in self._samples.values()]
        return [*self._memory, *samples, self._pack_scalars(*self._read_scalars(self._options))]

    def _remember_fingerprint(self) -> None:
        # A bytearray compares itself with any memory at full speed, and without a copy.
        self._known_fingerprint = [bytearray(part) for part in self._fingerprint()]

    def _bulky_checksums(self) -> dict[str, int]:
        return {name: zlib.crc32(array.data) for name, array in self._bulky.items()}


def _is_bulky(name: str, array: np.ndarray) -> bool:
    """A height field is not, as a task may well change one cell of it."""
    return array.nbytes > _BULKY_BYTES and name not in MODEL_FIELDS and name != "hfield_data"


def _spans(arrays: Iterable[np.ndarray]) -> list[tuple[int, int]]:
    """The few runs of addresses in which these hundreds of arrays lie."""
    spans: list[tuple[int, int]] = []
    for start, size in sorted((array.ctypes.data, array.nbytes) for array in arrays):
        end = start + size
        if spans and start - spans[-1][1] < _ALIGNMENT:
            start = spans.pop()[0]
        spans.append((start, end))
    return spans
