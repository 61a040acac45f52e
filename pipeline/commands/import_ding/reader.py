"""`main_config` and `create_config` from a DI-engine config file, without running it."""

import ast
import contextlib
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from easydict import EasyDict

from pipeline.commands.import_ding import values
from pipeline.commands.import_ding.expressions import Expressions, UnsafeToSkipError
from pipeline.commands.import_ding.values import Imported, NotUnderstoodError
from pipeline.config.yaml_files import read_text
from pipeline.errors import ConfigError

MAX_BYTES = 200_000
_INSTEAD = (
    "Write the value out, or run the file yourself and pass its two configs to "
    "pipeline.serial_pipeline_onpolicy."
)
_MAIN_GUARD = ("__name__ == '__main__'", "'__main__' == __name__")


class DingFile(NamedTuple):
    main_config: Any
    create_config: Any
    call: dict[str, Any]  # the keywords that its main block gives to serial_pipeline_onpolicy
    skipped_lines: list[int]  # of that block, which do more than import and make the call


def read_ding_file(path: Path) -> DingFile:
    if not path.is_file():
        raise ConfigError(f"file: there is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise ConfigError(f"{path} is too large for a config: over {MAX_BYTES:,} bytes.")
    text = read_text(path)
    module = _Module(text.split("\n"))
    try:
        with warnings.catch_warnings(action="ignore"):  # such as for "\d" in a string
            module.run(ast.parse(text).body)
    except SyntaxError as error:
        if "too many" in error.msg:
            raise ConfigError(f"{path} is nested too deeply for a config.") from None
        where = f"{path}, line {error.lineno}" if error.lineno else path
        raise ConfigError(f"{where}: this is not valid Python ({error.msg}).") from None
    except (RecursionError, MemoryError):
        raise ConfigError(f"{path} is too large or nested too deeply for a config.") from None
    except (NotUnderstoodError, UnsafeToSkipError) as error:
        what = error.args[0] if error.args else module.current
        raise ConfigError(f"{path}: only running it could follow {what}. {_INSTEAD}") from None
    except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError) as error:
        where = f": {module.current}" if module.current else ""
        raise ConfigError(f"{path}{where} fails with {type(error).__name__}: {error}.") from None
    for name in ("main_config", "create_config"):
        found = module.names.get(name)
        if isinstance(found, values.Unknown | Imported):
            raise ConfigError(f"{path}: only running it could tell {name}. {_INSTEAD}")
        if not isinstance(found, dict):
            raise ConfigError(f"{path} defines no dict named {name}, as DI-engine's configs do.")
    configs = module.names["main_config"], module.names["create_config"]
    return DingFile(*configs, module.call, module.skipped_lines)


class _Module(Expressions):
    def __init__(self, lines: list[str]) -> None:
        super().__init__(lines)
        self.current: values.Unknown | None = None
        self.call: dict[str, Any] = {}
        self.skipped_lines: list[int] = []

    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.current = self.unknown(statement)
            self._run(statement)

    def _run(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Import(aliases):
                for alias in aliases:
                    name = alias.name if alias.asname else alias.name.partition(".")[0]
                    self.names[alias.asname or name] = Imported(name)
            case ast.ImportFrom(module, aliases):
                for alias in aliases:
                    name = f"{module}.{alias.name}"
                    self.names[alias.asname or alias.name] = values.CONSTANTS.get(
                        name, Imported(name)
                    )
            case ast.Assign(targets, node):
                value = self.value(node)
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign(target, _, node) if node is not None:
                self._assign(target, self.value(node))
            case ast.AugAssign(target, operation, node):
                old = self.value(target)
                new = self.value(ast.copy_location(ast.BinOp(target, operation, node), statement))
                if isinstance(old, list):  # changed in place, under all its names
                    values.require_plain(new)
                    old[:], new = new, old
                self._assign(target, new)
            case ast.If(test, body, _) if ast.unparse(test) in _MAIN_GUARD:
                self._read_main_block(body)
            case ast.If(test, body, otherwise):
                self.run(body if self.truth(test) else otherwise)
            case ast.Expr(node):
                self.value(node)
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                self.names[name] = statement
            case ast.Pass() | ast.Assert():
                pass
            case _:
                raise NotUnderstoodError

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.names[name] = value
            case ast.Tuple(targets) if isinstance(value, list | tuple):
                for inner, item in zip(targets, value, strict=True):
                    self._assign(inner, item)
            case ast.Attribute(node, name) if isinstance(owner := self.value(node), EasyDict):
                self.put(owner, name, value)
            case ast.Subscript(node, index) if isinstance(owner := self.value(node), dict):
                self.put(owner, self.value(index), value)
            case ast.Subscript(node) if self.value(node) == Imported("os.environ"):
                pass
            case _:
                raise NotUnderstoodError

    def _read_main_block(self, body: list[ast.stmt]) -> None:
        """`ding -c FILE` does not run it either, but it often holds the seed and the budget."""
        for statement in body:
            match statement:
                case ast.Import() | ast.ImportFrom() | ast.Expr(ast.Constant()):
                    pass
                case ast.Expr(ast.Call(function, arguments, keywords)) if ast.unparse(
                    function
                ).endswith(("serial_pipeline_onpolicy", "serial_pipeline_reward_model_onpolicy")):
                    given = dict(zip(("seed", "env_setting", "model"), arguments[1:], strict=False))
                    for name, node in (given | {str(k.arg): k.value for k in keywords}).items():
                        self.call[name] = self.unknown(node)
                        with contextlib.suppress(UnsafeToSkipError):
                            self.call[name] = self.value(node)
                    self.call.pop("input_cfg", None)
                case _:
                    self.skipped_lines.append(statement.lineno)
