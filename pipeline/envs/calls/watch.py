"""Finding what one call does to an env's attributes.

Copying all of an env before each call would cost too much, as it may hold gigabytes of data. But
code can reach only the attributes that it names. So as each function begins, we note the present
state of whatever it names, and compare when the call is over.
"""

import contextlib
import dis
import functools
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from gymnasium import Env
from gymnasium.vector import SyncVectorEnv, VectorEnv

from pipeline.envs.calls.changes import Change, Route
from pipeline.envs.calls.objects import holds_no_state, is_network, is_tool, shows_its_state
from pipeline.envs.calls.values import NotPlainError, checksum, encode, is_scalar
from pipeline.envs.source import layers

Result = TypeVar("Result")

_CALLERS = ("pipeline.envs.managers.", "pipeline.envs.calls.", "pipeline.envs.source")
_LAST_CALLERS = ("watched", "call_method", "_call_copies", "_set_attribute")
_NAMES_FOR_ANY = frozenset({"getattr", "attrgetter", "vars", "__dict__"})
_GONE = object()
_MOST_OBJECTS = 10_000
_MOST_BYTES = 16 * 2**20  # such as a slice of the env's data, which a second call finds again


def watched(
    env: Env | VectorEnv | None, name: str, args: tuple, call: Callable[[], Result]
) -> tuple[Result, list[Change] | None]:
    """Make the call. Its changes are None if plain attributes may not tell all that it did."""
    if name in ("get_wrapper_attr", "has_wrapper_attr") or _is_attribute(env, name):
        return call(), []
    if env is None:
        return call(), None
    watch = _Watch(env)
    words = [] if name == "set_wrapper_attr" else [arg for arg in args if isinstance(arg, str)]
    if isinstance(env.unwrapped, SyncVectorEnv):
        words += ["envs", "env"]  # its copies, and what their wrappers wrap
    with watch.doubting():
        watch.add_names({name, *words})
    debugger = sys.gettrace()
    sys.settrace(watch.on_entry)
    try:
        result = call()
    finally:
        sys.settrace(debugger)
    with watch.doubting():
        return result, watch.changes(args)
    return result, None


class _Watch:
    """A route of None stands for what lies outside the env, such as a global or a class."""

    def __init__(self, env: object) -> None:
        self._names: set[str] = set()
        self._any_name = False
        self._sees_all = True
        self._seen: dict[int, object] = {}  # the objects are kept, so that no id comes twice
        self._holders: list[tuple[Route | None, Mapping[str, Any], dict[str, Any]]] = []
        self._plain: list[tuple[Route | None, object, int]] = []
        self._mixed: list[tuple[Route | None, object, list[object]]] = []
        inside_out = list(layers(env))[::-1]
        self._seen.update({id(layer): layer for layer in inside_out})
        for depth, layer in enumerate(inside_out):
            self._add_instance((depth,), layer)

    @contextlib.contextmanager
    def doubting(self) -> Iterator[None]:
        """An object that resists being looked at must not fail the user's call."""
        try:
            yield
        except Exception:
            self._sees_all = False

    def on_entry(self, frame: types.FrameType, event: str, argument: object) -> None:
        code = frame.f_code
        if not self._sees_all or id(code) in self._seen:
            return
        module = str(frame.f_globals.get("__name__"))
        if is_tool(module) or module.startswith(_CALLERS) or not _is_within_call(frame):
            return
        self._seen[id(code)] = code
        names = {*code.co_names, *(text for text in code.co_consts if isinstance(text, str))}
        with self.doubting():
            if not module.startswith("gymnasium."):
                self._any_name |= not names.isdisjoint(_NAMES_FOR_ANY)
                self._add_surroundings(frame)
            self.add_names(names)

    def add_names(self, names: set[str]) -> None:
        self._names |= names
        for route, _, attributes in list(self._holders):
            self._add_named(route, attributes, names)

    def changes(self, args: tuple) -> list[Change] | None:
        if not self._sees_all:
            return None
        changes = []
        for route, in_place, value in self._differences():
            if route is None:
                return None
            changes.append(
                Change(encode(route), in_place, b"" if value is _GONE else encode(value))
            )
        size = sum(len(change.value) for change in changes)
        with contextlib.suppress(NotPlainError):
            if size > _MOST_BYTES and size > 2 * len(encode(args, exact=False)):
                return None
        return changes

    def _differences(self) -> Iterator[tuple[Route | None, bool, object]]:
        """Inner ones come first, while the routes to them still hold."""
        for route, value, before in self._plain:
            if checksum(value) != before:
                yield route, True, value
        for route, now, attributes in reversed(self._holders):
            for name in [*attributes, *(name for name in now if name not in attributes)]:
                value = now.get(name, _GONE)
                if value is not attributes.get(name, _GONE) and not name.startswith("__"):
                    yield route and (*route, name), False, value
        for route, value, items in reversed(self._mixed):
            if list(map(id, _contents(value))) != list(map(id, items)):
                yield route, True, value

    def _add_surroundings(self, frame: types.FrameType) -> None:
        """The globals that a function names, the variables that it closes over, and its imports."""
        code = frame.f_code
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_GLOBAL":
                self._add(None, frame.f_globals.get(step.argval))
            elif step.opname == "IMPORT_NAME":
                self._sees_all &= is_tool(step.argval)
            elif step.opname == "STORE_GLOBAL":
                self._sees_all = False
            elif step.opname == "STORE_DEREF":
                self._sees_all &= step.argval not in code.co_freevars
        for name in code.co_freevars:
            self._add(None, frame.f_locals.get(name))

    def _add(self, route: Route | None, value: Any) -> None:
        if is_scalar(value) or id(value) in self._seen or not self._sees_all:
            return
        self._seen[id(value)] = value
        if len(self._seen) > _MOST_OBJECTS:
            self._sees_all = False
        elif (inner := _wrapped(value)) is not None:
            for item in inner:
                self._add(None, item)
        elif holds_no_state(value):
            pass
        elif isinstance(value, type):
            self._add_holder(None, vars(value))
            for base in value.__bases__:
                self._add(None, base)
        elif isinstance(value, types.ModuleType):
            self._add_holder(None, vars(value))
        elif shows_its_state(value):
            self._add_instance(route, value)
        else:
            self._add_data(route, value)

    def _add_instance(self, route: Route | None, instance: object) -> None:
        self._add_holder(route, vars(instance))
        self._add(None, type(instance))
        if is_network(instance):  # torch's code is not watched, and may reach any part of it
            self._add_named(route, vars(instance), set(vars(instance)))

    def _add_holder(self, route: Route | None, attributes: Mapping[str, Any]) -> None:
        before = dict(attributes)
        self._holders.append((route, attributes, before))
        self._add_named(route, before, self._names)

    def _add_named(self, route: Route | None, attributes: dict[str, Any], names: set[str]) -> None:
        for name, value in attributes.items():
            is_ours = not name.startswith(("__", "_abc_"))  # and not the interpreter's
            if is_ours and (name in names or (self._any_name and route is not None)):
                self._add(route and (*route, name), value)

    def _add_data(self, route: Route | None, value: Any) -> None:
        # An optimiser holds a network's parameters too, so each is put back in place.
        if route is None or route[-1] != "_parameters":
            with contextlib.suppress(NotPlainError):
                self._plain.append((route, value, checksum(value)))
                return
        if not isinstance(value, dict | list | tuple | deque):
            self._sees_all = False
            return
        self._mixed.append((route, value, _contents(value)))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            self._add(route and (*route, key), item)


def _is_within_call(frame: types.FrameType) -> bool:
    """And not part of what a manager does before or after it."""
    while frame.f_back and not str(frame.f_globals.get("__name__")).startswith(_CALLERS):
        frame = frame.f_back
    return frame.f_code.co_name in _LAST_CALLERS


def _is_attribute(env: object, name: str) -> bool:
    """And no method, so that the call only reads it."""
    found = [vars(layer)[name] for layer in layers(env) if name in getattr(layer, "__dict__", ())]
    return bool(found) and not any(map(callable, found))


def _wrapped(value: object) -> list[object] | None:
    """What a function or method is bound to, or None for anything else."""
    if isinstance(value, types.FunctionType | functools.cached_property):
        return []  # its code is watched when it runs
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    return None


def _contents(container: Any) -> list[object]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)
