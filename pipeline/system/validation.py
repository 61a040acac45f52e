"""Plain data to frozen dataclasses through pydantic, with messages that name the key at fault."""

import dataclasses
import functools
import math
import numbers
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from pipeline.errors import ConfigError, suggest

T = TypeVar("T")
MISSING = "???"  # Hydra's mark for a value that the user must give
_LONGEST_SHOWN = 200
_WANTED = {  # by the first word of pydantic's error type
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "string": "text",
    **dict.fromkeys(("list", "tuple", "sequence"), "a list"),
    **dict.fromkeys(("dict", "dataclass", "mapping"), "a mapping of keys to values"),
}


def rule(holds: Callable[[Any], object], wanted: str, kind: Any = AfterValidator) -> Any:
    """A condition for `Annotated`. `wanted` completes "KEY must be"."""

    def check(value: Any) -> Any:
        if not holds(value):
            raise ValueError(wanted)
        return value

    return kind(check)


def type_rule(types: Any, wanted: str) -> Any:
    """Refuses other types before pydantic can convert them."""
    return rule(lambda value: isinstance(value, types), wanted, BeforeValidator)


def number_rule(holds: Callable[[Any], object], wanted: str) -> Any:
    """Like `rule`, but what is no number gets the same message."""
    return rule(lambda value: _is_number(value) and holds(value), wanted, BeforeValidator)


def _is_number(value: Any) -> bool:
    """Pydantic alone would take true for 1, and NaN for a number."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and value == value


Whole = Annotated[int, rule(_is_number, "a whole number", BeforeValidator)]
Number = Annotated[float, rule(_is_number, "a number", BeforeValidator)]
Count = Annotated[Whole, rule(lambda x: x >= 1, "at least 1")]
Natural = Annotated[Whole, rule(lambda x: x >= 0, "at least 0")]
Positive = Annotated[Number, rule(lambda x: 0 < x < math.inf, "above 0 and finite")]
Weight = Annotated[Number, rule(lambda x: 0 <= x < math.inf, "at least 0 and finite")]
Share = Annotated[Number, rule(lambda x: 0 <= x <= 1, "between 0 and 1")]
Cost = Annotated[float, number_rule(lambda x: 0 <= x < 1, "at least 0 and below 1 (0.001 is 0.1%)")]
Rate = Annotated[Number, rule(lambda x: 0 < x <= 1, "above 0 and at most 1")]


def from_plain(schema: type[T], values: Any, prefix: str = "") -> T:
    """An instance of the dataclass `schema`. Every key must be known, set and in range."""
    if isinstance(values, Mapping):
        names = [field.name for field in dataclasses.fields(schema)]  # type: ignore[arg-type]
        for name in values:
            if name not in names:
                raise ConfigError(f"Unknown key '{prefix}{name!s:.80}'. {suggest(name, names)}")
        values = {k: v for k, v in values.items() if not (isinstance(v, str) and v == MISSING)}
    try:
        return _adapter(schema).validate_python([values])[0]  # type: ignore[arg-type]
    except ValidationError as error:
        raise ConfigError(_explain(error.errors()[0], prefix, values)) from None


def to_plain(value: Any) -> Any:
    """Dataclasses and tuples as dicts and lists, fit for YAML and for checkpoints."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_plain(item) for item in value]
    return value


def dotted(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one, under keys such as `learner.batch_size`."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        nested = isinstance(value, Mapping) and value
        flat |= dotted(value, f"{prefix}{name}.") if nested else {f"{prefix}{name}": value}
    return flat


def is_under(key: str, parents: Iterable[str]) -> bool:
    """Whether a dotted key is one of these, or lies inside one."""
    return any(key == parent or key.startswith(f"{parent}.") for parent in parents)


def leaves(data: object, path: tuple = ()) -> Iterator[tuple[tuple, Any]]:
    """Each value in nested dicts and lists, with the keys and indices that lead to it."""
    if isinstance(data, dict | list | tuple):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from leaves(item, (*path, key))
    else:
        yield path, data


def map_leaves(change: Callable[[tuple, Any], object], data: object, path: tuple = ()) -> Any:
    """A copy of nested dicts and lists, with `change(path, value)` in place of each value."""
    if isinstance(data, dict):
        return {key: map_leaves(change, item, (*path, key)) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [map_leaves(change, item, (*path, index)) for index, item in enumerate(data)]
    return change(path, data)


def key_name(path: tuple) -> str:
    """A path as messages show it, such as `env.wrappers[0].size`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).strip(".")


@functools.cache
def _adapter(schema: Any) -> TypeAdapter:
    """A standard dataclass takes pydantic's settings only from a type around it."""
    return TypeAdapter(
        list[schema], config=ConfigDict(extra="forbid", arbitrary_types_allowed=True)
    )


def _explain(error: Any, prefix: str, values: Any) -> str:
    key = prefix.rstrip(".")
    kind = error["type"]
    value = error["input"]
    for part in error["loc"][1:]:
        if isinstance(part, int):
            key = f"{key}[{part}]"
            values = None
        # Any other part names a member of a union, and is no key.
        elif isinstance(values, Mapping) and (part in values or kind == "missing"):
            key = f"{key}.{part}".lstrip(".")
            values = values.get(part)
    if kind == "missing":
        return f"{key} has no value. Give it one: {key}=..."
    if kind == "unexpected_keyword_argument":
        return f"Unknown key '{key}'."
    if kind == "literal_error":
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"{key} cannot be {_shown(value)}. {suggest(str(value)[:_LONGEST_SHOWN], choices)}"
    wanted = error["ctx"]["error"] if kind == "value_error" else _WANTED.get(kind.split("_")[0])
    if wanted is None or (kind == "value_error" and len(error["loc"]) == 1):  # __post_init__
        return f"{key}: {error['msg']}."
    return f"{key} must be {wanted}, not {'null' if value is None else _shown(value)}."


def _shown(value: object) -> str:
    """Short, however large the value. Half of a secret would escape redaction, so text is whole."""
    if isinstance(value, str):
        return repr(value) if len(value) <= _LONGEST_SHOWN else f"{len(value):,} characters of text"
    if isinstance(value, dict | list | tuple) and "..." in reprlib.repr(value):
        return "a mapping" if isinstance(value, dict) else "a list"
    return repr(value)
