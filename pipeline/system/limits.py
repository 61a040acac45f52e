"""How large and how deep a config may be. Past that, reading it could take hours, or all memory."""

import re
from collections.abc import Mapping
from pathlib import Path

import yaml

from pipeline.errors import ConfigError

MAX_FILE_BYTES = 2_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 32
MAX_EXPRESSION_LENGTH = 64_000  # of an override, or of a text with an interpolation
MAX_LIST_ITEMS = 5000  # in such an expression; the time to parse it grows with their square
_MAX_DIGITS = 1000
_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)


class LimitError(ConfigError):
    """An input is past one of the limits in docs/config.md."""


class Tally:
    """Counts the values of one config, and raises as soon as there are too many."""

    def __init__(self, source: object) -> None:
        self._source = source
        self._values = 0
        self._characters = 0

    def add(self, value: object, depth: int) -> None:
        """Count one value, without those inside it."""
        self._values += 1
        if isinstance(value, str | bytes):
            self._characters += len(value)
        if depth > MAX_DEPTH:
            raise _too_deep(self._source)
        if self._values > MAX_VALUES:
            raise LimitError(f"{self._source} expands to more than {MAX_VALUES:,} values.")
        if self._characters > MAX_FILE_BYTES:
            raise LimitError(f"{self._source} expands to more than {MAX_FILE_BYTES:,} characters.")

    def add_all(self, value: object, depth: int = 0) -> None:
        """Count plain data. What appears twice counts twice."""
        self.add(value, depth)
        inside = [*value, *value.values()] if isinstance(value, Mapping) else value
        if isinstance(inside, list | tuple):
            for item in inside:
                self.add_all(item, depth + 1)


def read_limited(path: Path) -> bytes:
    try:
        if path.is_fifo() or path.is_char_device():  # reading might never end
            raise ConfigError(f"Cannot read {path}: it is not a regular file.")
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise LimitError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes.")
    return data


def check_size(data: object, source: object) -> None:
    Tally(source).add_all(data)


def check_expression(text: str, source: object) -> None:
    """For what Hydra's grammars will parse, which are slow and recursive."""
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise LimitError(
            f"{source} is longer than {MAX_EXPRESSION_LENGTH:,} characters. "
            "Keep data of that size in a file, and give its path."
        )
    parsed = _QUOTED.sub(lambda quoted: quoted[0] if "${" in quoted[0] else "", text)
    items = [1]  # so far, in each list that is open
    for sign in re.findall(r"[][(){},]", parsed):
        if sign == ",":
            items[-1] += 1
        elif sign in "[({":
            items.append(1)
        elif len(items) > 1:
            items.pop()
        if len(items) - 1 > MAX_DEPTH:
            raise _too_deep(source)
        if items[-1] > MAX_LIST_ITEMS:
            raise LimitError(f"{source} lists more than {MAX_LIST_ITEMS:,} items. Use a YAML file.")


def load_yaml(text: str, loader_class: type[yaml.BaseLoader], source: object) -> object:
    """As `yaml.load`, but first measures the document with its aliases expanded."""
    tally = Tally(source)
    depth = 0
    # Parsing is slow, so a first pass stops where the text itself is too much.
    for event in yaml.parse(text, loader_class):
        if isinstance(event, yaml.NodeEvent):
            tally.add(None, depth)
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
    loader = loader_class(text)
    if (root := loader.get_single_node()) is None:
        return None
    _count_nodes(root, 0, Tally(source))
    return loader.construct_document(root)


def _count_nodes(node: yaml.Node, depth: int, tally: Tally) -> None:
    tally.add(node.value, depth)
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _count_nodes(item, depth + 1, tally)
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            _count_nodes(key, depth + 1, tally)
            _count_nodes(value, depth + 1, tally)
    elif node.tag in _NUMBER_TAGS and len(node.value) > _MAX_DIGITS:
        problem = f"a number has more than {_MAX_DIGITS:,} digits"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _too_deep(source: object) -> LimitError:
    return LimitError(f"{source} is nested more than {MAX_DEPTH} deep, or contains itself.")
