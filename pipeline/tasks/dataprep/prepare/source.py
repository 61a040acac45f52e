"""scikit-learn objects as the Python that makes them. A user's text only ever appears by `repr`."""

import inspect
import itertools
import keyword
import math
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import indent
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline

from pipeline.errors import ConfigError
from pipeline.system.imports import import_object
from pipeline.tasks.dataprep import standalone
from pipeline.tasks.dataprep.estimators import needs_call

_WIDTH, INDENT = 96, "    "
_SCRIPT_NAMES = ("features", "target", "folder", "keep", "score", "make_model", "make_pipeline")
_HELPERS_NEED = {  # what a copy of a helper must have imported, if its source has the word
    "typing": ("Any", "Self"),
    "sklearn.base": ("BaseEstimator", "OneToOneFeatureMixin", "TransformerMixin", "clone"),
    "sklearn.feature_extraction.text": ("CountVectorizer", "TfidfVectorizer"),
    "sklearn.decomposition": ("TruncatedSVD",),
}


class SourceWriter:
    """Collects the imports and helpers that its expressions need."""

    def __init__(self) -> None:
        self._names: dict[str, set[str]] = defaultdict(set)
        self._modules: set[str] = set()
        self._helpers: dict[str, str] = {}

    @property
    def helpers(self) -> list[str]:
        return list(self._helpers.values())

    def imports(self, first: Sequence[str] = ("import numpy as np", "import pandas as pd")) -> str:
        groups: list[list[str]] = [[], list(first)]
        for module, names in sorted(self._names.items()):
            line = f"from {module} import {', '.join(sorted(names))}"
            if len(line) > _WIDTH:
                line = bracketed(f"from {module} import (", sorted(names), ")", force=True)
            groups[module not in sys.stdlib_module_names].append(line)
        own = [f"import {m}" + f" as {_alias(m)}" * (_alias(m) != m) for m in sorted(self._modules)]
        files = [getattr(sys.modules[m.partition(".")[0]], "__file__", None) for m in self._modules]
        if any(Path.cwd() in Path(file or Path.cwd() / "_").parents[:2] for file in files):
            groups[0].insert(0, "import sys")
            own.insert(0, f"sys.path.insert(0, {str(Path.cwd())!r})  # where your model is defined")
        return "\n\n".join("\n".join(lines) for lines in (*groups, own) if lines)

    def name(self, item: Any) -> str:
        """The name of a class or function, whose import or source is recorded."""
        if isinstance(item, np.ufunc):
            return f"np.{item.__name__}"
        if item.__module__ == standalone.__name__:
            self._helpers[item.__name__] = source = inspect.getsource(item).rstrip()
            for module, names in _HELPERS_NEED.items():
                for name in filter(source.__contains__, names):
                    self._names[module].add(name)
        else:
            public = itertools.takewhile(lambda part: part[0] != "_", item.__module__.split("."))
            self._names[".".join(public)].add(item.__name__)
        return item.__name__

    def expression(self, item: Any) -> str:
        if isinstance(item, Pipeline):
            return self.call(self.name(make_pipeline), *(step for _, step in item.steps))
        if isinstance(item, BaseEstimator | KFold):
            return self.call(self.name(type(item)), **_changed_parameters(item))
        if isinstance(item, Mapping):
            return self._node(item)
        if isinstance(item, list | tuple):
            opening, closing = "[]" if isinstance(item, list) else "()"
            return bracketed(opening, [self.expression(part) for part in item], closing)
        if isinstance(item, float) and not math.isfinite(item):
            return repr(item).replace("nan", "np.nan").replace("inf", "np.inf")
        return self.name(item) if callable(item) else repr(item)

    def call(self, function: str, /, *arguments: Any, **keywords: Any) -> str:
        items = [self.expression(argument) for argument in arguments]
        for key, value in keywords.items():
            text = self.expression(value)
            items.append(f"{key}={text}" if _is_name(key) else f"**{{{key!r}: {text}}}")
        return bracketed(f"{function}(", items, ")")

    def _node(self, node: Mapping[Any, Any]) -> str:
        """A mapping from the user's config, which may name a `_target_`."""
        if "_target_" not in node:
            items = [f"{key!r}: {self.expression(value)}" for key, value in node.items()]
            return bracketed("{", items, "}")
        keywords = dict(node)
        name = str(keywords.pop("_target_"))
        target, parts = import_object(name, "estimator"), name.replace(":", ".").split(".")
        if not all(map(_is_name, parts)):
            raise ConfigError(f"estimator: {name!r} is not a name that a script could import.")
        prefixes = [".".join(parts[:end]) for end in range(len(parts), 0, -1)]
        module = next(prefix for prefix in prefixes if prefix in sys.modules)
        self._modules.add(module)
        name = _alias(module) + prefixes[0].removeprefix(module)
        if not needs_call(target):
            return name
        return self.call(name, *keywords.pop("_args_", ()), **keywords)


def bracketed(opening: str, items: list[str], closing: str, force: bool = False) -> str:
    """On one line if that is short, or else with an item on each line."""
    line = f"{opening}{', '.join(items)}{closing}"
    if not force and len(line) <= _WIDTH - 20 and "\n" not in line:
        return line
    lines = [f"{item}," for item in items]
    if opening == "[" and all(item[0] in "'\"" or item.isdigit() for item in items):
        lines = _filled(lines)
    return "\n".join([opening, indent("\n".join(lines), INDENT), closing])


def _filled(items: list[str]) -> list[str]:
    """Several to a line: a list of column names may be long."""
    lines = items[:1]
    for item in items[1:]:
        fits = len(lines[-1]) + len(item) < _WIDTH - 24
        lines[-1:] = [f"{lines[-1]} {item}"] if fits else [lines[-1], item]
    return lines


def _changed_parameters(estimator: Any) -> dict[str, Any]:
    declared = inspect.signature(type(estimator)).parameters
    values = estimator.get_params(False) if hasattr(estimator, "get_params") else vars(estimator)
    return {
        name: values[name]
        for name in declared
        if declared[name].default is inspect.Parameter.empty
        or repr(values[name]) != repr(declared[name].default)
    }


def _alias(module: str) -> str:
    taken = module.partition(".")[0] in _SCRIPT_NAMES
    return f"my_{module.replace('.', '_')}" if taken else module


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)
