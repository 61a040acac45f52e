"""A config's keys, and what became of each: mapped, without effect, or refused."""

import difflib
import fnmatch
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

from pipeline.commands.import_ding.values import Imported, Layer, Unknown, is_scalar
from pipeline.errors import ConfigError

REQUIRED: Any = object()
MAX_KEYS, MAX_DEPTH, MAX_LISTED = 2000, 12, 12


class Ledger:
    """`main_config`'s keys stand as they are. Those of `create_config` begin with that name."""

    def __init__(self, main_config: Mapping[str, Any], create_config: Mapping[str, Any]) -> None:
        self._given: dict[str, Any] = {}
        for count, (key, value) in enumerate(
            _flatten({**main_config, "create_config": create_config})
        ):
            if count > MAX_KEYS:
                raise ConfigError(f"The config is too large: it has over {MAX_KEYS:,} keys.")
            if not isinstance(value, Mapping):
                self._given[key] = value
        self._asked: set[str] = set()
        self.values: dict[str, Any] = {}  # under our dotted keys
        self.sources: dict[str, str] = {}  # DI-engine's key for each of ours
        self.mapped: dict[str, str] = {}
        self.defaulted: dict[str, str] = {}
        self.without_effect: dict[str, str] = {}
        self.refused: dict[str, str] = {}
        self.differences: list[str] = []

    def has(self, key: str) -> bool:
        return any(name == key or name.startswith(f"{key}.") for name in self._given)

    def get(self, key: str, default: Any = REQUIRED) -> Any:
        """The value as plain data. Record its outcome with `put`, `ignore` or `refuse`."""
        self._asked.add(key)
        value = _plain(self._given.get(key, default))
        if value is REQUIRED:
            self.refuse(key, "it is missing, and DI-engine has no default for it")
        elif isinstance(value, Unknown):
            self.refuse(key, f"only running the file could tell its value, {value}")
        elif not (is_scalar(value) or isinstance(value, list | Layer)):
            self.refuse(key, "its value is not a number, a text or a flat list")
        else:
            return value
        return None if default is REQUIRED else default

    def count(self, key: str, default: Any = REQUIRED) -> int:
        value = self.get(key, default)
        if type(value) in (int, float) and 1 <= value < 2**63 and value == int(value):
            return int(value)
        self.refuse(key, f"it must be a whole number of at least 1, not {value!r}")
        return 1

    def put(self, key: str, ours: str, value: Any) -> None:
        self.values[ours], self.sources[ours] = value, key
        self.note(key, f"{ours}={_shown(value)}")

    def note(self, key: str, outcome: str) -> None:
        record = self.mapped if key in self._given else self.defaulted
        record[key] = f"{record[key]} {outcome}" if key in record else outcome

    def copy(self, key: str, ours: str, default: Any = REQUIRED) -> None:
        value = self.get(key, default)
        if isinstance(value, Layer) or "${" in str(value):
            self.refuse(key, f"{ours} cannot be {value!r}")
        self.put(key, ours, value)

    def ignore(self, pattern: str, reason: str) -> None:
        for key in fnmatch.filter(self._given, pattern):
            if key not in self.mapped and key not in self.refused:
                self.without_effect.setdefault(key, reason)

    def only(self, key: str, default: Any, reason: str) -> None:
        """For a feature that we lack: harmless at its default, and refused otherwise."""
        value = self.get(key, default)
        if value != default and (value or default):
            self.refuse(key, f"it is {value!r}, and {reason}")
        self.ignore(key, "DI-engine's default, which is how Paceline works too")

    def refuse(self, key: str, reason: str) -> None:
        self.refused.setdefault(key, reason)

    def refuse_the_rest(self) -> None:
        rest = self._given.keys() - self.mapped.keys() - self.without_effect.keys()
        for key in sorted(rest):
            self.get(key)  # a whole section that we could not read has a better reason
            self._asked.remove(key)
            near = difflib.get_close_matches(key[:100], self._asked, n=1, cutoff=0.85)
            self.refuse(key, "Paceline does not know it" + "".join(f" ({x}?)" for x in near))

    def refusal(self) -> ConfigError:
        lines = [f"  {key}: {reason}."[:400] for key, reason in self.refused.items()]
        if len(lines) > MAX_LISTED:
            lines[MAX_LISTED:] = [f"  ... and {len(lines) - MAX_LISTED} more."]
        return ConfigError("\n".join(["The DI-engine config is refused:", *lines]))


def _flatten(values: Mapping[Any, Any], prefix: str = "", depth: int = 0) -> Iterator[Any]:
    if depth > MAX_DEPTH:
        raise ConfigError(f"The config is nested too deeply, at {prefix[:-1]}.")
    for name, value in values.items():
        yield f"{prefix}{name}", value
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}.", depth + 1)


def _plain(value: Any, in_list: bool = False) -> Any:
    """A script passes real objects where a file gives our stand-ins."""
    if isinstance(value, list | tuple) and not in_list:
        items = [_plain(item, in_list=True) for item in value]
        odd = [item for item in items if not is_scalar(item)]
        return items if not odd else odd[0] if isinstance(odd[0], Unknown) else object()
    if isinstance(value, numbers.Real) and not isinstance(value, bool):  # numpy's too
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if type(value).__module__.startswith("torch.nn.") and getattr(value, "alpha", 1) == 1:
        return Layer(type(value).__name__)
    return object() if isinstance(value, Imported) else value


def _shown(value: Any) -> str:
    words = {None: "null", True: "true", False: "false"}
    return words[value] if value is None or isinstance(value, bool) else str(value)
