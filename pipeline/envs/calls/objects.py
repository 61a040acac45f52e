"""Which objects show all of their state to Python, and which hold none of an env's."""

import datetime
import enum
import functools
import io
import logging
import queue
import re
import sys
import threading
import types
from pathlib import PurePath

import gymnasium as gym
import numpy as np

# These compute or write. They keep nothing that an env's steps depend on, as a simulator may.
_TOOLS = (sys.stdlib_module_names - {"ctypes", "_ctypes"}) | {
    *("numpy", "scipy", "pandas", "torch", "yaml"),
    *("h5py", "pyarrow", "PIL", "cv2", "imageio", "matplotlib", "mlflow", "wandb"),
}
_CONSTANTS = (
    enum.Enum,
    PurePath,
    range,
    slice,
    np.dtype,
    re.Pattern,
    datetime.date,
    datetime.timedelta,
)
_OUTLETS = (io.IOBase, logging.Logger, queue.Queue, type(threading.Lock()), type(threading.RLock()))
_MODULES_OF_OUTLETS = ("_csv", "csv", "sqlite3", "tempfile", "multiprocessing.queues")
_EMPTY_BASES = ("builtins.object", "abc.ABC", "typing.Generic", "types.SimpleNamespace")


def is_tool(module: object) -> bool:
    return str(module).partition(".")[0] in _TOOLS


def holds_no_state(value: object) -> bool:
    """Such as a constant, a file to write to, or one of NumPy's functions."""
    kind = type(value)
    if kind is object or isinstance(value, _CONSTANTS + _OUTLETS):
        return True
    if kind.__module__ in _MODULES_OF_OUTLETS:
        return True
    if isinstance(value, types.ModuleType):
        return is_tool(value.__name__)
    if value is tuple.__new__:  # which makes each named tuple
        return True
    if isinstance(value, type | types.BuiltinFunctionType):
        return is_tool(value.__module__)
    return callable(value) and kind.__module__.startswith("numpy")


def is_network(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch.nn"), "Module", ()))


def shows_its_state(value: object) -> bool:
    """An env, a network, or an instance of a class that is all Python."""
    if isinstance(value, gym.Env | gym.vector.VectorEnv) or is_network(value):
        return True
    return hasattr(value, "__dict__") and _is_all_python(type(value))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=256)
def _is_all_python(kind: type) -> bool:
    for base in kind.__mro__:
        if f"{base.__module__}.{base.__name__}" in _EMPTY_BASES:
            continue
        file = getattr(sys.modules.get(base.__module__), "__file__", None) or ".py"
        if is_tool(base.__module__) or not file.endswith(".py"):
            return False
    return True
