"""The globals that a module means to be different in each process that imports it."""

import ast
import functools
import inspect
from collections.abc import Iterator
from types import ModuleType

_UNIQUE_MAKERS = frozenset(
    {"getpid", "current_process", "getsockname", "uuid1", "uuid4"}
    | {"mkdtemp", "mkstemp", "mktemp", "TemporaryDirectory", "NamedTemporaryFile"}
)


@functools.cache
def names_for_one_process(module: ModuleType) -> set[str]:
    """Such as a scratch folder or a free port, and whatever its import derives from those."""
    try:
        tree = ast.parse(inspect.getsource(module))
    except (OSError, TypeError, SyntaxError):
        return set()
    names = set(_UNIQUE_MAKERS)
    for statement in _statements(tree):
        attributes = {node.attr for node in ast.walk(statement) if isinstance(node, ast.Attribute)}
        if names.isdisjoint(_names_in(statement, ast.Load)) and not attributes & _UNIQUE_MAKERS:
            continue
        if not isinstance(statement, ast.FunctionDef):
            names.update(_names_in(statement, ast.Store))
        elif statement in tree.body:  # and so no method
            names.add(statement.name)
    return names


def _statements(block: ast.AST) -> Iterator[ast.stmt]:
    """The assignments and definitions that an import runs, in classes too."""
    for node in ast.iter_child_nodes(block):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.FunctionDef):
            yield node
        else:
            yield from _statements(node)


def _names_in(statement: ast.stmt, use: type[ast.expr_context]) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, use):
            yield node.id
