"""Resolving a config's interpolations, within limits, and all but those that read a variable.

OmegaConf has no hook for either, so both wrap its methods while `hydra_state` holds its lock.
"""

import contextlib
import re
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from omegaconf import Container, DictConfig, Node, OmegaConf

from pipeline.config.overrides import PLAIN_TEXT
from pipeline.config.references import escaped, resolved, stored_text
from pipeline.system.limits import LimitError, Tally, check_size
from pipeline.system.validation import map_leaves

MAX_INTERPOLATIONS = 2000
_CHARACTERS_PER_INTERPOLATION = 100  # a long text takes as long to parse as many short ones
# Their first argument names another key, which they must read now.
_LOOK_UPS = ("oc.select", "oc.dict.keys", "oc.dict.values", "oc.deprecated", "hydra")


@contextlib.contextmanager
def limited_interpolation() -> Iterator[None]:
    """Limit what interpolations may expand to: keys that repeat each other can fill memory."""
    resolve = Container.resolve_parse_tree
    refusals: list[LimitError] = []
    tally = Tally("With its interpolations, the config")
    done = 0

    def counted(container: Container, parse_tree: Any, *args: Any, **keywords: Any) -> Any:
        nonlocal done
        done += 1 + len(parse_tree.getText()) // _CHARACTERS_PER_INTERPOLATION
        try:
            if done > MAX_INTERPOLATIONS:
                raise LimitError(f"The config has more than {MAX_INTERPOLATIONS:,} interpolations.")
            result = resolve(container, parse_tree, *args, **keywords)
            tally.add_all(_unresolved(result))
        except LimitError as refusal:
            refusals.append(refusal)
            raise
        return result

    try:
        with _container_method("resolve_parse_tree", counted):
            yield
    finally:
        if refusals:  # OmegaConf has wrapped it in an error of its own, or swallowed it
            raise refusals[0] from None


def stored_form(tree: DictConfig, keys: Sequence[str]) -> dict[str, Any]:
    """Return the values at these dotted keys as a stored config holds them. See `references.py`."""
    deferred = _Deferred()
    with deferred.in_place_of_variables():
        values = {key: _selected(tree, key) for key in keys}
    check_size(values, "The config")
    return map_leaves(lambda _, value: deferred.stored(value), values)


@contextlib.contextmanager
def _container_method(name: str, replacement: Callable[..., object]) -> Iterator[None]:
    """Replace a method of OmegaConf's containers until the context ends."""
    original = getattr(Container, name)
    setattr(Container, name, replacement)
    try:
        yield
    finally:
        setattr(Container, name, original)


def _selected(tree: DictConfig, key: str) -> Any:
    value = OmegaConf.select(tree, key, default="???")
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


def _unresolved(result: object) -> object:
    if isinstance(result, Container):
        return OmegaConf.to_container(result)
    return result._value() if isinstance(result, Node) else result


class _Deferred:
    """Puts a token where a variable's value would go, and afterwards the expression for it."""

    def __init__(self) -> None:
        self._expressions: list[str] = []
        self._revealing = False
        self._mark = secrets.token_hex(8)
        self._token = re.compile(rf"<{self._mark}:(\d+)>")

    @contextlib.contextmanager
    def in_place_of_variables(self) -> Iterator[None]:
        call_resolver = Container._evaluate_custom_resolver
        look_up = Container._resolve_node_interpolation

        def calling(container: Container, inter_type: str, inter_args: tuple, **rest: Any) -> Any:
            if inter_type in _LOOK_UPS and inter_args:
                inter_args = (self._revealed(inter_args[0]), *inter_args[1:])
            elif not self._revealing:
                arguments = ",".join(map(self._argument, inter_args))
                if inter_type == "oc.env" or self._mark in repr(self._plain(inter_args)):
                    self._expressions.append(f"${{{inter_type}:{arguments}}}")
                    return f"<{self._mark}:{len(self._expressions) - 1}>"
            return call_resolver(container, inter_type=inter_type, inter_args=inter_args, **rest)

        def looking_up(container: Container, inter_key: str, **rest: Any) -> Node:
            return look_up(container, inter_key=self._revealed(inter_key), **rest)

        with (
            _container_method("_evaluate_custom_resolver", calling),
            _container_method("_resolve_node_interpolation", looking_up),
        ):
            yield

    def stored(self, value: object) -> object:
        if not isinstance(value, str):
            return value
        return self._written(value, quoted=False) if self._mark in value else stored_text(value)

    def _revealed(self, name: Any) -> Any:
        """A variable that only chooses among keys, as in `${urls.${oc.env:STAGE}}`, is read now."""
        if not isinstance(name, str) or self._mark not in name:
            return name
        self._revealing = True
        try:
            return str(resolved(self.stored(name), "An interpolation"))
        finally:
            self._revealing = False

    def _written(self, text: str, quoted: bool) -> str:
        """Write `text` in OmegaConf's grammar, with each token replaced by its expression."""
        pieces = self._token.split(text)  # literal text and numbers of tokens, in turn
        for place, piece in enumerate(pieces):
            if place % 2:
                pieces[place] = self._expressions[int(piece)]
                continue
            piece = escaped(piece)
            if quoted:
                piece = re.sub(r"(?<!\\)(\\*)'", r"\1\1\\'", piece)
            if quoted or place < len(pieces) - 1:  # or a last backslash would escape what follows
                piece += piece[len(piece.rstrip("\\")) :]
            pieces[place] = piece
        return "".join(pieces)

    def _argument(self, value: object) -> str:
        value = self._plain(value)
        if isinstance(value, Mapping):
            items = (f"{key}:{self._argument(item)}" for key, item in value.items())
            return "{" + ",".join(items) + "}"
        if isinstance(value, list):
            return "[" + ",".join(map(self._argument, value)) + "]"
        if not isinstance(value, str):
            return "null" if value is None else str(value)
        if PLAIN_TEXT.fullmatch(value) or self._token.fullmatch(value):
            return self._written(value, quoted=False)
        return f"'{self._written(value, quoted=True)}'"

    @staticmethod
    def _plain(value: object) -> object:
        def plain(_: tuple, item: object) -> object:
            is_config = isinstance(item, Container)
            return OmegaConf.to_container(item, resolve=True) if is_config else item

        return map_leaves(plain, value)
