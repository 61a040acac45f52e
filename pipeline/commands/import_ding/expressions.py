"""Evaluating a Python expression from its syntax tree. No code from the file is ever run."""

import ast
from collections.abc import Iterator
from typing import Any

from easydict import EasyDict

from pipeline.commands.import_ding import values
from pipeline.commands.import_ding.values import Imported, Layer, NotUnderstoodError, Unknown

MAX_STEPS = 30_000
_OWN_FUNCTIONS = ("dict", "print", "range")


class Expressions:
    def __init__(self, lines: list[str]) -> None:
        self.names: dict[str, Any] = {"__name__": "config"}
        self._lines, self._steps = lines, 0

    def value(self, node: ast.expr) -> Any:
        """An `Unknown` if it is not understood. Python's own errors are raised as they are."""
        self.spend(1)
        try:
            result = self._value(node)
        except NotUnderstoodError:
            self._refuse_if_it_may_change_a_config(node)
            return self.unknown(node)
        self.spend(values.size_of(result) // 20)
        return result

    def truth(self, node: ast.expr) -> bool:
        if isinstance(value := self.value(node), Unknown | Imported):
            raise NotUnderstoodError
        return bool(value)

    def unknown(self, node: ast.expr | ast.stmt) -> Unknown:
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        source = self._lines[node.lineno - 1].encode()[node.col_offset : end].decode()
        self.spend(len(self._lines[node.lineno - 1]) // 100)
        return Unknown(node.lineno, source if len(source) <= 60 else f"{source[:59]}…")

    def put(self, target: dict, key: Any, value: Any) -> None:
        if not values.is_scalar(key):
            raise NotUnderstoodError
        self.spend(1)
        if isinstance(target, EasyDict):
            if hasattr(EasyDict, str(key)):  # the key would replace a method, such as `items`
                raise NotUnderstoodError
            self._copy(value)  # counts the steps of the copy that EasyDict is about to make
        target[key] = value

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise MemoryError

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value) if values.is_scalar(value):
                return value if isinstance(value, str) else values.bounded(value)
            case ast.Name(name) if name in self.names:
                return self.names[name]
            case ast.Name(name) if name in values.FUNCTIONS or name in _OWN_FUNCTIONS:
                return Imported(name)
            case ast.List(items):
                return list(self._spread(items))
            case ast.Tuple(items):
                return tuple(self._spread(items))
            case ast.Dict(keys, items):
                return self._mapping([key and (self.value(key),) for key in keys], items)
            case ast.Attribute(owner, name):
                return self._member(self.value(owner), name)
            case ast.Subscript(owner, index):
                container, key = self.value(owner), self.value(index)
                if isinstance(container, dict | list | tuple | str) and values.is_scalar(key):
                    return container[key]
            case ast.UnaryOp(operation, operand):
                return values.apply(operation, self.value(operand))
            case ast.BinOp(left, operation, right):
                return values.apply(operation, self.value(left), self.value(right))
            case ast.Compare(left, operations, others):
                sides = [self.value(side) for side in (left, *others)]
                return all(map(values.apply, operations, sides, sides[1:]))
            case ast.BoolOp(operation, [*firsts, last]):
                decides = isinstance(operation, ast.Or)
                return self.value(next((x for x in firsts if self.truth(x) == decides), last))
            case ast.IfExp(test, body, otherwise):
                return self.value(body if self.truth(test) else otherwise)
            case ast.JoinedStr(parts):
                return values.bounded("".join(map(self._text, parts)))
            case ast.Call():
                return self._call(node)
        raise NotUnderstoodError

    def _call(self, node: ast.Call) -> Any:
        arguments = list(self._spread(node.args))
        names = [None if item.arg is None else (item.arg,) for item in node.keywords]
        keywords = self._mapping(names, [item.value for item in node.keywords])
        function: Any
        if isinstance(node.func, ast.Attribute):
            owner = self.value(node.func.value)
            if not isinstance(owner, Imported):
                return self._method(owner, node.func.attr, arguments, keywords)
            function = Imported(f"{owner.name}.{node.func.attr}")
        else:
            function = self.value(node.func)
        match function.name if isinstance(function, Imported) else None, arguments:
            case (("dict" | "easydict.EasyDict") as name, [] | [dict()]):
                return self._filled({} if name == "dict" else EasyDict(), *arguments, keywords)
            case "copy.deepcopy", [original]:
                return self._copy(original)
            case "ding.utils.deep_merge_dicts", [dict() as base, dict() as changes]:
                return self._merged(self._copy(base), changes)
            case "print", _:
                return None
            case "range", _ if all(type(item) is int for item in arguments):
                return list(values.bounded(range(*arguments)[: values.MAX_LENGTH + 1]))
            case str(name), _ if name in values.FUNCTIONS and not keywords:
                values.require_plain(*arguments)
                return values.bounded(values.FUNCTIONS[name](*arguments))
            case str(name), [] if name.startswith("torch.nn.") and set(keywords) <= {"inplace"}:
                return Layer(name.rpartition(".")[2])
        raise NotUnderstoodError

    def _method(self, owner: Any, name: str, arguments: list[Any], keywords: dict) -> Any:
        match owner, name, arguments:
            case str(), "format", _:
                values.require_short_format(owner, *arguments, *keywords.values())
                return values.bounded(owner.format(*arguments, **keywords))
            case str(), "lower" | "upper", []:
                return getattr(owner, name)()
            case dict(), "update", [] | [dict()]:
                self._filled(owner, *arguments, keywords)
                return None
            case dict(), "get" | "pop", [key, *_] if values.is_scalar(key):
                return getattr(owner, name)(*arguments)
        raise NotUnderstoodError

    def _member(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Imported):
            return values.CONSTANTS.get(f"{owner.name}.{name}", Imported(f"{owner.name}.{name}"))
        if isinstance(owner, EasyDict) and name in owner:
            return owner[name]
        raise NotUnderstoodError

    def _spread(self, nodes: list[ast.expr]) -> Iterator[Any]:
        for node in nodes:
            if not isinstance(node, ast.Starred):
                yield self.value(node)
            elif isinstance(items := self.value(node.value), list | tuple):
                self.spend(len(items))
                yield from items
            else:
                raise NotUnderstoodError

    def _mapping(self, keys: list[Any], nodes: list[ast.expr]) -> dict:
        """Each key comes in a tuple of one. None stands for `**`."""
        mapping: dict = {}
        for key, node in zip(keys, nodes, strict=True):
            value = self.value(node)
            if key is not None:
                self.put(mapping, key[0], value)
            elif isinstance(value, dict):
                self._filled(mapping, value)
            else:
                raise NotUnderstoodError
        return mapping

    def _text(self, part: ast.expr) -> str:
        if not isinstance(part, ast.FormattedValue):
            return self.value(part)
        value, spec = self.value(part.value), part.format_spec and self.value(part.format_spec)
        if part.conversion != -1 or not values.is_scalar(spec):
            raise NotUnderstoodError
        values.require_short_format(f"{{:{spec or ''}}}", value)
        self.spend(values.size_of(value))
        return format(value, spec or "")

    def _filled(self, target: dict, *sources: dict) -> dict:
        for source in sources:
            for key, value in list(source.items()):
                self.put(target, key, value)
        return target

    def _merged(self, target: dict, changes: dict) -> dict:
        for key, value in changes.items():
            if isinstance(target.get(key), dict) and isinstance(value, dict):
                self._merged(target[key], value)
            else:
                self.put(target, key, value)
        return target

    def _copy(self, value: Any) -> Any:
        self.spend(1)
        if isinstance(value, dict):
            return type(value)({key: self._copy(item) for key, item in value.items()})
        return type(value)(map(self._copy, value)) if isinstance(value, list | tuple) else value

    def _refuse_if_it_may_change_a_config(self, node: ast.expr) -> None:
        """A call that we cannot follow may alter a dict or list that it is given, or a global."""
        inner = list(ast.walk(node))
        self.spend(len(inner))
        if any(isinstance(item, ast.Call | ast.NamedExpr) for item in inner):
            for item in inner:
                known = self.names.get(item.id) if isinstance(item, ast.Name) else None
                if isinstance(known, dict | list | ast.AST) or isinstance(item, ast.NamedExpr):
                    raise UnsafeToSkipError(self.unknown(node))


class UnsafeToSkipError(Exception):
    """Leaving this out could give other values than running the file would."""
