"""The files that a command line selects, as plain data that can be edited before it is merged."""

import contextlib
import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import hydra
from hydra.core.default_element import ResultDefault
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from pipeline.config.explain import explain
from pipeline.config.file_source import Reading, reading_as
from pipeline.config.hydra_state import own_hydra
from pipeline.config.schema import CoreConfig
from pipeline.config.yaml_files import Values
from pipeline.errors import ConfigError
from pipeline.system.validation import MISSING, is_under, to_plain

PRIMARY = "config"  # conf/config.yaml
SWAPPABLE_GROUPS = (
    "env_manager",
    "collector",
    "learner",
    "reward_model",
    "evaluator",
    "model",
    "runner",
)
GROUPS = (*SWAPPABLE_GROUPS, "env", "policy", "tuned", "experiment")
_PLAIN_KEYS = {field.name for field in fields(CoreConfig)} - set(GROUPS)

Choices = dict[str, str | None]  # the option taken from each group
FileStamps = frozenset[tuple[Path, int, int]]


@dataclass(frozen=True)
class Layer:
    """One file's part in a config."""

    name: str  # such as `tuned/shared/control`
    group: str  # whose chosen file is this one, or includes it
    package: str  # the dotted key under which its contents go; empty for the top
    contents: Values  # as in the file, with its defaults list
    is_users: bool

    @property
    def values(self) -> Values:
        """The contents in their place in the whole config."""
        values = {key: value for key, value in self.contents.items() if key != "defaults"}
        return nested(self.package, values) if self.package else values

    def without(self, keys: Collection[str]) -> "Layer":
        """Return a layer that does not set these dotted keys of the whole config."""
        if is_under(self.package, keys):
            return replace(self, contents={"defaults": self.contents.get("defaults", [])})
        prefix = f"{self.package}." if self.package else ""
        inside = [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]
        return replace(self, contents=without(self.contents, inside))


@dataclass(frozen=True)
class Selection:
    conf_dir: Path
    overrides: Sequence[Override]
    layers: Sequence[Layer]  # the weakest first
    choices: Choices
    given: Values  # the values on the command line, which beat every layer
    replaced: Mapping[str, Values] = field(default_factory=dict)  # as given to `select`

    @functools.cached_property
    def values(self) -> Values:
        """A preview of the composed config: nothing in it is checked, deleted or interpolated."""
        return merged([*(layer.values for layer in self.layers), self.given])

    @property
    def primary(self) -> Layer:
        return next(layer for layer in self.layers if layer.name == PRIMARY)

    def type_of(self, section: str) -> str | None:
        """Return a section's `type`, unless it is absent or left to an interpolation."""
        kind = section_of(self.values, section).get("type")
        return kind if isinstance(kind, str) and "${" not in kind else None

    def names(self, key: str) -> bool:
        """Whether the command line sets or deletes this key."""
        return any(item.key_or_group == key for item in self.overrides)

    def reselect(self, words: Sequence[Override]) -> "Selection":
        """Return what other overrides select from the same folders."""
        folders = [item for item in self.overrides if item.key_or_group == "hydra.searchpath"]
        return select([*words, *folders], self.conf_dir, self.replaced)


def select(
    overrides: Sequence[Override], conf_dir: Path, replaced: Mapping[str, Values] | None = None
) -> Selection:
    """Ask Hydra which files apply. `replaced` has other contents for some, by their names."""
    replaced = replaced or {}
    lines = tuple(str(item.input_line) for item in overrides if _may_choose_files(item))
    if replaced or any("hydra.searchpath" in line for line in lines):
        layers, choices = _find_layers(lines, conf_dir, replaced)
    else:
        layers, choices = _find_our_layers(lines, conf_dir, _file_stamps(conf_dir))
    given = merged(
        nested(item.key_or_group, item.value()) for item in overrides if _sets_value(item)
    )
    return Selection(conf_dir, overrides, layers, dict(choices), given, replaced)


def compose_layers(layers: Iterable[Layer], lines: Sequence[str]) -> DictConfig:
    """Have Hydra merge the layers and apply the command line. Call it under `own_hydra`."""
    reading = Reading({layer.name: layer.contents for layer in layers})
    with reading_as(reading), _explaining_defaults_lists():
        return hydra.compose(PRIMARY, list(lines), return_hydra_config=True)


def merged(mappings: Iterable[Mapping[str, Any]]) -> Values:
    """Merge nested mappings as OmegaConf does, where later values win."""
    result: Values = {}
    for mapping in mappings:
        for key, value in mapping.items():
            if isinstance(value, Mapping):
                result[key] = merged([section_of(result, key), value])
            elif value != MISSING or key not in result:
                result[key] = value
    return result


def section_of(values: Mapping[str, Any], name: str) -> Values:
    """Return one section of a config that is not yet checked, or else an empty one."""
    section = values.get(name)
    return section if isinstance(section, dict) else {}


def without(values: Mapping[str, Any], keys: Iterable[str]) -> Values:
    """Return a copy of a config that lacks these dotted keys."""
    copy = to_plain(values)
    for key in keys:
        *sections, name = key.split(".")
        parent = copy
        for section in sections:
            parent = section_of(parent, section)
        parent.pop(name, None)
    return copy


def _find_layers(
    lines: Sequence[str], conf_dir: Path, replaced: Mapping[str, Values]
) -> tuple[tuple[Layer, ...], Choices]:
    reading = Reading(replaced, only_defaults_lists=True)
    with own_hydra(conf_dir), reading_as(reading), _explaining_defaults_lists():
        loader = GlobalHydra.instance().config_loader()
        found = loader.compute_defaults_list(PRIMARY, list(lines), RunMode.RUN)
    includers = {entry.config_path: entry.parent for entry in found.defaults}
    layers = tuple(
        _layer(entry, includers, reading)
        for entry in found.defaults
        if entry.config_path in reading.contents
    )
    return layers, {group: found.overrides.known_choices.get(group) for group in GROUPS}


@functools.lru_cache(maxsize=256)
def _find_our_layers(
    lines: tuple[str, ...], conf_dir: Path, stamps: FileStamps
) -> tuple[tuple[Layer, ...], Choices]:
    """Keep Hydra's answer for as long as no file changes, which `stamps` shows."""
    return _find_layers(lines, conf_dir, {})


def _file_stamps(folder: Path) -> FileStamps:
    stats = {path: path.stat() for path in folder.rglob("*.yaml") if path.is_file()}
    return frozenset((path, stat.st_mtime_ns, stat.st_size) for path, stat in stats.items())


def _layer(
    entry: ResultDefault, includers: Mapping[str | None, str | None], reading: Reading
) -> Layer:
    name = str(entry.config_path)
    chosen_file = name
    while includers.get(chosen_file) not in (None, PRIMARY, "<root>"):
        chosen_file = str(includers[chosen_file])
    return Layer(
        name=name,
        group=chosen_file.partition("/")[0],
        package=entry.package or "",
        contents=reading.contents[name],
        is_users=name in reading.from_user,
    )


def _may_choose_files(override: Override) -> bool:
    key = override.key_or_group
    return key == "hydra.searchpath" or ("." not in key and key not in _PLAIN_KEYS)


def _sets_value(override: Override) -> bool:
    if override.is_delete():
        return False
    return override.key_or_group not in GROUPS or isinstance(override.value(), dict)


def nested(key: str, value: Any) -> Values:
    """Turn a dotted key and its value into nested mappings."""
    for name in reversed(key.split(".")):
        value = {name: value}
    return value


@contextlib.contextmanager
def _explaining_defaults_lists() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise ConfigError("A config file's defaults list includes that file itself.") from None
    except OmegaConfBaseException:
        raise
    except ValueError as error:  # Hydra's, for a file's header or defaults list
        raise explain(error) from None
