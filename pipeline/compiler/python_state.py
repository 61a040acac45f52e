"""The Python values that a function may read or change. A plan would freeze them."""

import itertools
import operator
import random
import types
import zlib
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
from torch import Tensor, nn

from pipeline.compiler.user_code import hooks_of, is_users_module, wrapped_by

_MODULE_INTERNALS = vars(nn.Module()).keys() - {"_buffers", "_parameters", "training"}
_PLAIN = (types.NoneType, int, str)
_NUMBERS = (float, complex, np.generic, itertools.count)
_SEQUENCES = (list, tuple, deque)
_MOST_DEPTH = 8
_MOST_ITEMS = 200  # from the end of a container


class Attributes:
    """Which objects some modules hold. This is cheap enough to check before every update."""

    def __init__(self, owner: nn.Module) -> None:
        self._tensors = [*owner.parameters(), *owner.buffers()]
        self._dicts: list[dict] = []
        for module in owner.modules():
            self._dicts += [vars(module), module._parameters, module._buffers, module._modules]
            self._dicts += hooks_of(module)
        self._objects = self._present_objects()
        self._tensor_facts = self._present_tensor_facts()

    def have_changed(self) -> bool:
        objects = self._present_objects()
        return (
            len(objects) != len(self._objects)
            or any(map(operator.is_not, objects, self._objects))
            or self._present_tensor_facts() != self._tensor_facts
        )

    def _present_objects(self) -> list[object]:
        return list(itertools.chain.from_iterable(map(dict.values, self._dicts)))

    def _present_tensor_facts(self) -> list[tuple[int, bool, bool]]:
        return [
            (tensor.data_ptr(), tensor.requires_grad, not tensor._backward_hooks)
            for tensor in self._tensors
        ]


def python_state(owner: nn.Module, user_code: Iterable[object]) -> list[object]:
    """Describe the modules' attributes, what the user's code can reach, and the generators."""
    describe = _Describer()
    state = [hash(random.getstate()), describe(np.random.get_state(legacy=False))]
    for module in owner.modules():
        attributes = vars(module)
        state += [describe(attributes[name]) for name in attributes.keys() - _MODULE_INTERNALS]
    return state + [describe(item) for item in user_code]


class _Identity:
    """Holding on to the object keeps a new one from taking its address."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self._value is other._value


class _Describer:
    def __init__(self) -> None:
        self._seen: dict[int, object] = {}

    def __call__(self, value: object, depth: int = 0) -> object:
        """Return something that is equal again as long as the value is unchanged."""
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, _NUMBERS):
            return repr(value)  # NaN equals itself as text
        if isinstance(value, Tensor):  # a plan reads its present contents
            address = value.data_ptr() if not value.is_sparse else 0
            return _Identity(value), address, value.shape, value.requires_grad
        if isinstance(value, np.ndarray):
            return zlib.crc32(value.tobytes())
        if isinstance(value, random.Random):
            return hash(value.getstate()) if type(value) is not random.SystemRandom else None
        if depth == _MOST_DEPTH:
            return None
        if isinstance(value, dict):
            value = [*itertools.islice(reversed(value.values()), _MOST_ITEMS), len(value)]
        if isinstance(value, _SEQUENCES):
            items = itertools.islice(reversed(value), _MOST_ITEMS + 1)
            return len(value), [self(item, depth + 1) for item in items]
        if isinstance(value, set):
            return frozenset(value)
        if id(value) in self._seen:
            return _Identity(value)
        self._seen[id(value)] = value
        return _Identity(value), [self(part, depth + 1) for part in _parts_of(value)]


def _parts_of(value: object) -> Iterator[object]:
    """Yield what may change within an object."""
    yield from wrapped_by(value)
    if isinstance(value, np.random.Generator):
        yield value.bit_generator.state
    elif isinstance(value, np.random.RandomState):
        yield value.get_state(legacy=False)
    elif isinstance(value, types.MethodType):
        yield value.__self__
    elif isinstance(value, types.FunctionType):
        if is_users_module(value.__globals__.get("__name__")):
            yield from _reachable_from(value)
    elif isinstance(value, type):
        if is_users_module(value.__module__):
            yield from vars(value).values()
    elif isinstance(value, types.SimpleNamespace) or is_users_module(type(value).__module__):
        yield from _attributes_of(value)


def _attributes_of(value: object) -> Iterator[object]:
    yield type(value)
    yield from getattr(value, "__dict__", {}).values()
    for name, member in vars(type(value)).items():
        if isinstance(member, types.MemberDescriptorType):  # one of its __slots__
            yield getattr(value, name, None)


def _reachable_from(function: types.FunctionType) -> Iterator[object]:
    """Yield the globals that it names, its closure, its defaults and its attributes."""
    names = list(_names_in(function.__code__))
    found = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        try:
            found.append(cell.cell_contents)
        except ValueError:  # it is still empty
            continue
    for item in found:
        yield item
        if isinstance(item, types.ModuleType) and is_users_module(item.__name__):
            yield from (vars(item)[name] for name in names if name in vars(item))
    yield from (function.__defaults__, function.__kwdefaults__, vars(function))


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):  # a comprehension, or an inner function
            yield from _names_in(constant)
