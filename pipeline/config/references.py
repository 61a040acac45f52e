"""Values from environment variables, which a stored config holds only as `${oc.env:NAME}`.

In a stored config, a text with `${oc.env:` in it is an OmegaConf expression that needs no other
key. Any other text is literal, whatever it looks like.
"""

import hashlib
import os
import re
from collections.abc import Mapping
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config.parts import OPEN_SECTIONS, is_own_class
from pipeline.errors import ConfigError
from pipeline.system.validation import dotted, is_under, key_name, leaves, map_leaves

_OPENING = "${oc.env:"
_VARIABLE = re.compile(r"""(?<!\\)(?:\\\\)*\$\{oc\.env:\s*['"]?([^\s,'"}]*)""")
_SHORTEST_SECRET = 4  # hiding every "1" in a message would only garble it
# These go to the user's own code, or name a place. No other key of Paceline's can hold a secret.
_OPEN_KEYS = (
    "env.kwargs",
    "env.eval_kwargs",
    "env.wrappers",
    "env.train_wrappers",
    "env.data",
    "model.encoder",
    "callbacks",
    "loggers",
    "init_from",
)


class VariableError(ConfigError):
    """An environment variable that the config needs is not set, or has no usable value."""


def escaped(text: str) -> str:
    """Write the text so that OmegaConf interpolates nothing in it."""
    return re.sub(r"(?<!\\)(\\*)\$\{", r"\1\1\\${", text)


def is_expression(value: object) -> bool:
    return isinstance(value, str) and _OPENING in value


def stored_text(text: str) -> str:
    """Return this literal text as a stored config holds it."""
    return escaped(text) if is_expression(text) else text


def variables(stored: object) -> list[str]:
    """Return the names of the environment variables that a stored value refers to."""
    texts = [value for _, value in leaves(stored) if isinstance(value, str)]
    return list(dict.fromkeys(name for text in texts for name in _VARIABLE.findall(text)))


def has_expression(stored: object) -> bool:
    return any(is_expression(value) for _, value in leaves(stored))


def resolved(stored: Any, key: str = "") -> Any:
    """Copy a stored config, or its value at `key`, with the variables' present values put in."""

    def resolve(path: tuple, value: Any) -> Any:
        return _evaluate(value, key_name((key, *path))) if is_expression(value) else value

    return map_leaves(resolve, stored)


def with_references(values: Any, stored: Any) -> Any:
    """Put each expression of `stored` back in its place in `values`, which came from it."""
    if is_expression(stored):
        return stored
    if isinstance(values, dict) and isinstance(stored, Mapping):
        return {key: with_references(item, stored.get(key)) for key, item in values.items()}
    if isinstance(values, list) and isinstance(stored, list | tuple):
        return [with_references(*pair) for pair in zip(values, stored, strict=True)]
    return values


def redacted(text: str, stored: object) -> str:
    """Replace in `text` the value of each variable that the config reads with its reference."""
    references = {}
    for name in variables(stored):
        value = os.environ.get(name, "")
        for spelling in (value, repr(value)[1:-1], *_decoded_texts(name, stored)):
            if len(spelling) >= _SHORTEST_SECRET:
                references[spelling] = f"{_OPENING}{name}}}"
    if not references:
        return text
    references |= {reference: reference for reference in references.values()}  # already redacted
    pattern = "|".join(map(re.escape, sorted(references, key=len, reverse=True)))
    return re.sub(pattern, lambda match: references[match[0]], text)


def fingerprints(stored: Mapping[str, Any]) -> dict[str, str]:
    """Return a checksum of each setting that comes from a variable and is no secret, as a seed.

    Unlike a rotated key, another value there would make it another run.
    """
    found = {}
    settings = dotted(stored)
    own_sections = [name for name in OPEN_SECTIONS if is_own_class(settings.get(f"{name}.type"))]
    for key, value in settings.items():
        if not variables(value) or is_under(key, _OPEN_KEYS):
            continue
        actual = resolved(value, key)
        has_text = any(isinstance(item, str) for _, item in leaves(actual))
        if has_text and is_under(key, ["policy", *own_sections]):
            continue  # a user's own class may take a secret
        found[key] = hashlib.sha256(repr(actual).encode()).hexdigest()[:8]
    return found


def _decoded_texts(name: str, stored: object) -> list[str]:
    """Return the texts that `oc.decode` finds in a variable, such as the password in a mapping."""
    expression = f"${{oc.decode:{_OPENING}{name}}}}}"
    if not any(isinstance(value, str) and expression in value for _, value in leaves(stored)):
        return []
    try:
        return [value for _, value in leaves(resolved(expression)) if isinstance(value, str)]
    except VariableError:
        return []


def _evaluate(expression: str, key: str) -> Any:
    try:
        holder: Any = OmegaConf.to_container(OmegaConf.create([expression]), resolve=True)
    except (OmegaConfBaseException, RecursionError) as error:
        if missing := re.search(r"Environment variable '(.{1,200}?)' not found", str(error)):
            raise VariableError(
                f"{key} needs the environment variable {missing[1]}, which is not set."
            ) from None
        # OmegaConf's own message may quote the value.
        raise VariableError(f"{key}: cannot make a value from {expression:.200}.") from None
    return holder[0]
