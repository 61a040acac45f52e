"""What an env and its wrappers hold, as plain values that are safe to store."""

import contextlib
import dis
import enum
import functools
import hashlib
import itertools
import math
import os
import re
import socket
import time
import types
from collections.abc import Iterator, Mapping
from pathlib import Path

import gymnasium as gym
import numpy as np

from pipeline.envs.source import layers

Fact = bool | int | float | str | None
Facts = dict[str, Fact]
CHECKSUM = "checksum "

_DEPTH = 3
_MOST_ITEMS = 100  # of one object or container
_MOST_FACTS = 200  # of the env, and of each wrapper
_LARGEST_ARRAY = 10**8  # bytes
_LONGEST_NUMBER = 99_999  # an integer beyond it may be an account's number
_DAY_SECONDS = 86_400
_ONLOOKERS = re.compile(r"OrderEnforcing|PassiveEnvChecker|Record\w+|\w*Render\w*|\w*Monitor")
_SECRET = re.compile(r"token|secret|passw|credential|auth|(api|access|private)_?key", re.IGNORECASE)
# These change from run to run, or say how the env is shown and reached and not what it is.
_INCIDENTAL = re.compile(
    r"(^|_)(seed|rng|random|pid|port|host|pin|verbose|debug|log|logger|render|renderer|viewer|"
    r"screen|camera|device|metadata|spec|space|ezpickle|abc)(_|$)|^_*(env|saved_kwargs|run_name)$",
    re.IGNORECASE,
)
_DATES = ("%Y{0}%m{0}%d", "%y{0}%m{0}%d", "%d{0}%m{0}%Y", "%m{0}%d{0}%Y", "%b{0}%d")
_EPOCH_SECONDS = re.compile(r"(?<!\d)\d{10}")
_ADDING_METHODS = ("append", "appendleft", "extend", "add", "update", "setdefault")
_PLUMBING = ("threading", "subprocess", "multiprocessing", "concurrent", "asyncio", "logging")
_NAME = re.compile(r"[A-Za-z_]{1,30}\d{0,2}(_[A-Za-z_]{1,20})?")  # other keys may be secrets


def attributes_of(env: gym.Env) -> Facts:
    """Under names such as `Maze.size`. A class goes by its name alone, so that it can move."""
    *outer, inner = layers(env)
    wrappers = [layer for layer in outer if not _ONLOOKERS.fullmatch(type(layer).__name__)]
    limits = [layer for layer in wrappers if type(layer) is gym.wrappers.TimeLimit]
    wrappers = [layer for layer in wrappers if layer not in limits]
    facts: Facts = {
        "class": type(inner).__name__,
        "wrappers": ", ".join(type(layer).__name__ for layer in wrappers) or None,
        "max_episode_steps": min((layer._max_episode_steps for layer in limits), default=None),
    }
    held = [(layer, _members(layer)) for layer in (*wrappers, inner)]
    if inner.spec is not None:  # it may use an argument and not keep it
        held.append((inner, inner.spec.kwargs))
    for layer, members in held:
        facts.update(itertools.islice(_facts(members, type(layer).__name__, _DEPTH), _MOST_FACTS))
    return facts


def _facts(members: Mapping, prefix: str, depth: int) -> Iterator[tuple[str, Fact]]:
    for key, value in itertools.islice(members.items(), _MOST_ITEMS):
        if key.startswith("__") or _SECRET.search(key) or _INCIDENTAL.search(key):
            continue
        # An object of some library may refuse to be looked into. That must not cost the others.
        with contextlib.suppress(Exception):
            if not (_is_incidental(value) or _names_here_or_now(value)):
                yield from _facts_of(value, f"{prefix}.{key.lstrip('_')}", depth)


def _facts_of(value: object, name: str, depth: int) -> Iterator[tuple[str, Fact]]:
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    has_names = isinstance(value, Mapping) and all(_NAME.fullmatch(str(key)) for key in value)
    if value is None or isinstance(value, int | float):
        yield name, _number(value)
    elif not has_names and (text := _as_text(value, _DEPTH)) is not None:
        yield name, _checksum(text.encode(errors="replace"))
    elif depth and (has_names or not isinstance(value, Mapping)):
        yield from _facts(_members(value), name, depth - 1)


def _members(value: object) -> Mapping:
    """What a value holds by name: a function its arguments and closure, an object its fields."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, functools.partial):
        return {"function": value.func, "arguments": value.args, **value.keywords}
    if isinstance(value, types.FunctionType):
        return _function_members(value)
    if isinstance(value, type | types.ModuleType | types.MethodType | gym.Space):
        return {}
    if type(value).__module__.startswith("pipeline.envs"):  # its fields change with our releases
        return {}
    if any(kind.__module__.partition(".")[0] in _PLUMBING for kind in type(value).__mro__):
        return {}
    members: dict[str, object] = {}
    tallies: set[str] = set()
    for kind in reversed(type(value).__mro__):
        if not kind.__module__.startswith(
            ("gymnasium.", "pipeline.", "builtins", "typing", "torch.")
        ):
            members |= {
                name: item for name, item in vars(kind).items() if not hasattr(item, "__get__")
            }
            tallies.update(_tallies_of(kind))
    members = {name: item for name, item in members.items() if name not in tallies}
    members |= getattr(value, "__dict__", {})
    return {name: item for name, item in members.items() if not isinstance(item, gym.Env)}


def _tallies_of(kind: type) -> Iterator[str]:
    """What its methods add to. On the class, that tells how much this process has played."""
    for method in vars(kind).values():
        code = getattr(getattr(method, "__func__", method), "__code__", None)
        for before, step in itertools.pairwise(dis.get_instructions(code) if code else ()):
            if step.opname == "STORE_ATTR" and before.argval != "self":
                yield step.argval
            elif before.opname == "LOAD_ATTR" and step.argval in _ADDING_METHODS:
                yield before.argval


def _function_members(function: types.FunctionType) -> dict[str, object]:
    code = function.__code__
    members: dict[str, object] = {"defaults": function.__defaults__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            members[name] = cell.cell_contents
    if function.__name__ == "<lambda>":  # it has no name to go by
        members["constants"] = (*code.co_consts, *code.co_names)
    return members


def _is_incidental(value: object) -> bool:
    """A place, a moment or a process. What is read from a file shows in other facts."""
    if isinstance(value, os.PathLike):
        return True
    if isinstance(value, str):
        with contextlib.suppress(OSError, ValueError):
            folder = Path(value).parent
            return "://" in value or folder.is_absolute() or (folder != Path() and folder.is_dir())
    if isinstance(value, int | float) and abs(value) < 2**53:
        is_process = value == os.getpid() and isinstance(value, int)
        return is_process or abs(value - time.time()) < _DAY_SECONDS
    return False


def _names_here_or_now(text: object) -> bool:
    """As a run's name may."""
    if not isinstance(text, str):
        return False
    if text == socket.gethostname():
        return True
    forms = [form.format(joint) for form in _DATES for joint in ("", *"-_./ ")]
    moments = time.localtime(), time.gmtime()
    if any(time.strftime(form, moment) in text for form in forms for moment in moments):
        return True
    return any(_is_incidental(float(digits)) for digits in _EPOCH_SECONDS.findall(text))


def _number(value: bool | float | None) -> Fact:
    if isinstance(value, int) and abs(value) > _LONGEST_NUMBER:
        return _checksum(hex(value).encode())
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value


def _as_text(value: object, depth: int) -> str | None:
    """The same for equal data in any process. None for what is not data, or is empty."""
    if value is None or isinstance(value, str | bytes | enum.Enum):
        return "" if _is_incidental(value) else ascii(value)
    if isinstance(value, bool | int | float | np.number):
        return f"{value:.6g}"
    if hasattr(value, "__array__") and not isinstance(value, type):
        return _array_as_text(value)
    if not depth or not isinstance(value, list | tuple | set | frozenset | Mapping) or not value:
        return None
    items = value.items() if isinstance(value, Mapping) else value
    texts = [_as_text(item, depth - 1) or "" for item in items]
    return ",".join(texts if isinstance(value, list | tuple) else sorted(texts))


def _array_as_text(value: object) -> str:
    """Also of a table or a tensor. Another CPU may round the last digits otherwise."""
    array = np.asarray(value)
    if array.nbytes > _LARGEST_ARRAY or array.dtype.kind not in "biufSU":
        return str(array.shape)
    if array.dtype.kind == "f":
        with np.errstate(all="ignore"):
            array = array.astype(np.float32)
    return f"{array.shape} {_checksum(array.tobytes())}"


def _checksum(data: bytes) -> str:
    """Too short to prove a guess at a secret."""
    return CHECKSUM + hashlib.blake2b(data, digest_size=3).hexdigest()
