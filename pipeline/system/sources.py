"""What a dotted name stands for, read from Python source. Importing a module would run it."""

import ast
import importlib.util
import itertools
import pkgutil
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from pipeline.system.imports import is_running_script, restoring_import_path, search_current_folder

_MOST_MODULES = 30  # to read in search of a registration: a large library would take minutes
_MOST_NAMES = 1000  # to follow for one class, as aliases can run in circles


@dataclass(frozen=True)
class Module:
    name: str
    places: tuple[Path, ...]  # its file, and for a package its folders
    folders: tuple[str, ...]  # in which its submodules are
    imported: ModuleType | None

    @property
    def is_library(self) -> bool:
        """Part of Python or installed, as opposed to the user's own working files."""
        if is_running_script(self.name):
            return False
        standard = Path(sysconfig.get_path("stdlib"))
        return not self.places or any(
            place.is_relative_to(standard) or {"site-packages", "dist-packages"} & set(place.parts)
            for place in self.places
        )


@dataclass
class ClassFacts:
    """Of a class and of all that it inherits from. They are empty for what is no class."""

    names: set[str] = field(default_factory=set)  # as `module.Class`
    methods: dict[str, tuple[str, ...]] = field(default_factory=dict)  # with their parameters
    is_library: bool = True


def locate(name: str) -> tuple[list[Module], list[str]]:
    """The modules that importing `name` would pass through, and the attributes that are left."""
    parts = name.replace(":", ".").split(".")
    modules: list[Module] = []
    while parts and (module := _find(parts[0], modules[-1] if modules else None)):
        modules.append(module)
        del parts[0]
    return modules, parts


def class_facts(name: str) -> ClassFacts:
    facts = ClassFacts()
    pending = [name]
    seen: set[str] = set()
    while pending:
        if (current := pending.pop(0)) in seen or len(seen) > _MOST_NAMES:
            continue
        seen.add(current)
        modules, attributes = locate(current)
        if not modules or not attributes:
            continue
        if modules[-1].imported is not None:
            _add_imported(facts, modules[-1], attributes)
        else:
            pending += _add_from_source(facts, modules[-1], attributes)
    return facts


def registers_envs(module: Module) -> bool:
    """Whether it uses Gymnasium's registry, itself or through the nearest modules that it uses."""
    package = module.name.partition(".")[0]
    pending = [module]
    seen = {module.name}
    for current in itertools.islice(pending, _MOST_MODULES):  # it grows as we go
        source = _Source(current)
        used = {name for node in ast.walk(source.tree) for name in source.meanings(node)}
        if any(name.startswith("gymnasium.") and "regist" in name for name in used):
            return True
        if current.folders or not source.calls_anything:
            used |= source.imports  # it is there to import others
        for name in sorted(used, key=lambda name: ("regist" not in name, name)):
            for other in locate(name)[0]:
                top = other.name.partition(".")[0]
                is_related = top == package or not (other.is_library or top == "pipeline")
                if is_related and other.name not in seen:
                    seen.add(other.name)
                    pending.append(other)
    return False


def _find(part: str, parent: Module | None) -> Module | None:
    name = part if parent is None else f"{parent.name}.{part}"
    if not part.isidentifier():
        return None
    if imported := sys.modules.get("__main__" if is_running_script(name) else name):
        file = vars(imported).get("__file__")
        folders = vars(imported).get("__path__", ())
        return _module(name, file, tuple(folders), imported)
    if parent is None:
        with restoring_import_path():
            search_current_folder()
            spec = importlib.util.find_spec(name)
            return None if spec is None else _from_spec(name, spec)
    # Each folder's own finder, as `find_spec` would import the parent.
    finders = filter(None, map(pkgutil.get_importer, parent.folders))
    specs = [spec for finder in finders if (spec := finder.find_spec(name))]
    specs.sort(key=lambda spec: spec.loader is None)  # a bare folder loses to a module
    return _from_spec(name, specs[0]) if specs else None


def _from_spec(name: str, spec: ModuleSpec) -> Module:
    file = spec.origin if spec.has_location else None
    return _module(name, file, tuple(spec.submodule_search_locations or ()), None)


def _module(
    name: str, file: str | None, folders: tuple[str, ...], imported: ModuleType | None
) -> Module:
    places = tuple(Path(place).absolute() for place in (file, *folders) if place)
    return Module(name, places, folders, imported)


def _add_imported(facts: ClassFacts, module: Module, attributes: list[str]) -> None:
    found: object = module.imported
    for attribute in attributes:
        found = getattr(found, attribute, None)
    if not isinstance(found, type):
        return
    if not facts.names:
        homes = locate(str(found.__module__))[0]
        facts.is_library = not homes or homes[-1].is_library
    for base in found.__mro__:
        facts.names.add(f"{base.__module__}.{base.__qualname__}")
        for name, member in vars(base).items():
            code = getattr(member, "__code__", None)
            facts.methods.setdefault(name, code.co_varnames[: code.co_argcount] if code else ())


def _add_from_source(facts: ClassFacts, module: Module, attributes: list[str]) -> list[str]:
    """Returns the names to follow: the class's bases, or what the attribute is an alias of."""
    source = _Source(module)
    first, *inner = attributes
    definition = _class_in(source.tree, first)
    if definition is None:
        return [".".join([origin, *inner]) for origin in source.origins(first)]
    for name in inner:
        if (definition := _class_in(definition, name)) is None:
            return []
    if not facts.names:
        facts.is_library = module.is_library
    facts.names.add(".".join([module.name, *attributes]))
    for node in definition.body:
        if isinstance(node, ast.FunctionDef):
            facts.methods.setdefault(node.name, tuple(item.arg for item in node.args.args))
    return [name for base in definition.bases for name in source.meanings(base)]


def _class_in(scope: ast.AST, name: str) -> ast.ClassDef | None:
    classes = (node for node in _statements(scope) if isinstance(node, ast.ClassDef))
    return next((node for node in classes if node.name == name), None)


def _statements(scope: ast.AST) -> Iterator[ast.AST]:
    """Those of one scope, also under `if` and `try`."""
    for node in ast.iter_child_nodes(scope):
        yield node
        if not isinstance(node, ast.ClassDef | ast.FunctionDef | ast.expr):
            yield from _statements(node)


class _Source:
    """A module's syntax tree, and where each name in it may come from."""

    def __init__(self, module: Module) -> None:
        self._module = module
        try:
            self.tree = ast.parse(module.places[0].read_bytes())
        except (IndexError, OSError, SyntaxError, ValueError):  # built in, compiled or a folder
            self.tree = ast.parse("")
        self.imports: set[str] = set()
        self._bound: dict[str, list[str]] = defaultdict(list)
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._bind_import(node)
        for node in _statements(self.tree):
            if isinstance(node, ast.ClassDef):
                self._bound[node.name].append(f"{module.name}.{node.name}")
            elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                self._bound[node.targets[0].id] += self.meanings(node.value)

    @property
    def calls_anything(self) -> bool:
        return any(isinstance(node, ast.Call) for node in ast.walk(self.tree))

    def origins(self, name: str) -> list[str]:
        return self._bound.get(name) or [f"{other}.{name}" for other in self._bound["*"]]

    def meanings(self, node: ast.AST) -> list[str]:
        """The full dotted names that an expression such as `gym.Wrapper` may stand for."""
        if isinstance(node, ast.Name):
            return self.origins(node.id)
        if isinstance(node, ast.Attribute):
            return [f"{name}.{node.attr}" for name in self.meanings(node.value)]
        return self.meanings(node.value) if isinstance(node, ast.Subscript) else []

    def _bind_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                top = alias.name.partition(".")[0]
                self._bound[alias.asname or top].append(alias.name if alias.asname else top)
                self.imports.add(alias.name)
            else:
                origin = self._imported_from(node)
                name = origin if alias.name == "*" else f"{origin}.{alias.name}"
                self._bound[alias.asname or alias.name].append(name)
                self.imports.add(name)

    def _imported_from(self, node: ast.ImportFrom) -> str:
        parts = self._module.name.split(".")
        if self._module.folders:
            parts.append("__init__")
        package = parts[: -node.level] if node.level else []
        return ".".join([*package, node.module] if node.module else package)
