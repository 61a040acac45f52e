"""The options of a command other than training: `conf/NAME.yaml` and the user's overrides."""

import csv
import re
import sys
import typing
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

import hydra
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config.explain import explain
from pipeline.config.hydra_state import own_hydra
from pipeline.config.layers import merged, nested
from pipeline.config.overrides import config_value, parse_overrides
from pipeline.config.parts import CONF_DIR
from pipeline.config.yaml_files import read_yaml, yaml_text
from pipeline.system.limits import check_size
from pipeline.system.validation import from_plain, rule

T = TypeVar("T")
_CHECKPOINT_NAME = re.compile(r"best|last|previous|step_\d+")
Checkpoint = Annotated[str, rule(_CHECKPOINT_NAME.fullmatch, "best, last, previous or step_N")]


def ends_in(*suffixes: str) -> Any:
    """Return a rule for a file's suffix, so that a typo cannot replace a file of another kind."""
    wanted = f"a file name that ends in {' or '.join(suffixes)}"
    return rule(lambda name: name.lower().endswith(suffixes), wanted)


def command_options(name: str, schema: type[T], arguments: Sequence[str]) -> T:
    """Check a command line's options. `--help` prints the YAML file, with its comments."""
    path = CONF_DIR / f"{name}.yaml"
    if {"-h", "--help"} & set(arguments):
        print(yaml_text(path), end="")
        sys.exit(0)
    hints = typing.get_type_hints(schema)
    verbatim = {}
    lines = []
    for argument in arguments:
        key, _, text = argument.partition("=")
        value = _as_typed(text, hints.get(key))
        if value is not None:
            verbatim[key] = value
        else:
            verbatim.pop(key, None)  # the last word wins
            lines.append(argument)
    lines = [str(override.input_line) for override in parse_overrides(lines)]
    try:
        with own_hydra():
            values: Any = OmegaConf.to_container(hydra.compose(name, lines), resolve=True)
    except (HydraException, OmegaConfBaseException) as error:
        raise explain(error, lambda: read_yaml(path)) from None
    return from_plain(schema, values | verbatim)


def python_options(name: str, schema: type[T], options: Mapping[str, Any]) -> T:
    """Check the options of a command that is called as a function. Keys may be dotted."""
    check_size(options, "The dict of options")
    defaults = read_yaml(CONF_DIR / f"{name}.yaml")
    given = [nested(key.lstrip("+"), config_value(value, key)) for key, value in options.items()]
    return from_plain(schema, merged([defaults, *given]))


def _as_typed(text: str, hint: Any) -> str | list[str] | None:
    """Read names of files and columns, such as 0 or "size (m²)", that Hydra would misread.

    None leaves the text to Hydra: it has quotes or an interpolation, or the key is of another type.
    """
    if not text or text[0] in "'\"" or "${" in text:
        return None
    if hint is str or (hint == str | None and text != "null"):
        return text
    if hint == tuple[str, ...]:
        is_bracketed = text.startswith("[") and text.endswith("]")
        names = text[1:-1] if is_bracketed else text
        quote = '"' if '"' in text else "'"
        [row] = csv.reader([names], quotechar=quote, skipinitialspace=True)
        return [name.strip() for name in row]
    return None
