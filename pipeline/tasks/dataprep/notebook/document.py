"""A notebook or a script as a list of cells, and a copy of it with one call wrapped."""

import ast
import copy
import difflib
import io
import itertools
import json
import textwrap
import tokenize
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path

import nbformat

from pipeline.errors import ConfigError


@dataclass(frozen=True)
class Cell:
    name: str  # such as "cell 3" or "line 12", by its place in the original
    source: str
    is_code: bool = True


@dataclass(frozen=True)
class Site:
    """Where a call stands: a cell's name, and a range of its characters."""

    cell: str
    start: int
    end: int


@dataclass(frozen=True)
class Edit:
    """Two new cells in front of a call, which goes through the function that they define."""

    site: Site
    explanation: str
    code: str
    function: str

    @property
    def moved_site(self) -> Site:
        shift = len(self.function) + 1
        return Site(self.site.cell, self.site.start + shift, self.site.end + shift)

    def applied_to(self, cells: list[Cell]) -> list[Cell]:
        place = [cell.name for cell in cells].index(self.site.cell)
        text, start, end = cells[place].source, self.site.start, self.site.end
        wrapped = f"{text[:start]}{self.function}({text[start:end]}){text[end:]}"
        new = [Cell("the new text", self.explanation, False), Cell("the new cell", self.code)]
        return [*cells[:place], *new, replace(cells[place], source=wrapped), *cells[place + 1 :]]


class Document(ABC):
    cells: list[Cell]

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.contents = path.read_bytes()
        except OSError as error:
            raise ConfigError(f"notebook: {path} cannot be read: {error.strerror}.") from None

    @abstractmethod
    def edited(self, edit: Edit) -> bytes: ...

    def diff(self, edit: Edit) -> str:
        before, after = self._lines(edit)
        return "".join(difflib.unified_diff(before, after, self.path.name, "edited"))

    @abstractmethod
    def _lines(self, edit: Edit) -> list[list[str]]:
        """Before and after."""


class Notebook(Document):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            self._node = nbformat.convert(nbformat.reader.reads(self._checked_json()), 4)
            self.cells = [
                Cell(f"cell {number}", "".join(cell["source"]), cell["cell_type"] == "code")
                for number, cell in enumerate(self._node["cells"], start=1)
            ]
            language = self._node["metadata"].get("kernelspec", {}).get("language", "python")
        except (ValueError, LookupError, TypeError, AttributeError, nbformat.ValidationError) as e:
            raise ConfigError(f"notebook: {path} is not a Jupyter notebook: {e}") from None
        if str(language).lower() != "python":
            raise ConfigError(f"notebook: {path} is written in {language}, not in Python.")

    def _checked_json(self) -> bytes:
        try:
            json.loads(self.contents)
        except json.JSONDecodeError as error:
            number = error.doc.count('"cell_type"', 0, error.pos)
            raise ConfigError(
                f"notebook: {self.path} is broken JSON at line {error.lineno}"
                f"{f', in or after cell {number}' * bool(number)}: {error.msg}."
            ) from None
        return self.contents

    def edited(self, edit: Edit) -> bytes:
        node = copy.deepcopy(self._node)
        place = [cell.name for cell in self.cells].index(edit.site.cell)
        node.cells[place].source = edit.applied_to(self.cells)[place + 2].source
        new = nbformat.v4.new_markdown_cell(edit.explanation), nbformat.v4.new_code_cell(edit.code)
        for cell in new:
            cell.id = f"{edit.function}_{cell.cell_type}"
            if node.get("nbformat_minor", 0) < 5:  # cells have had ids since format 4.5
                del cell["id"]
        node.cells[place:place] = new
        return nbformat.v4.writes(node).encode() + b"\n"

    def _lines(self, edit: Edit) -> list[list[str]]:
        return [
            [f"{line}\n" for c in cells for line in (f"# %% {c.name}", *c.source.splitlines())]
            for cells in (self.cells, edit.applied_to(self.cells))
        ]


class Script(Document):
    """Each statement at the top level is a cell, with the comments above it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            statements = ast.parse(self.contents).body
            self._encoding = tokenize.detect_encoding(io.BytesIO(self.contents).readline)[0]
            lines = split_lines(self.contents.decode(self._encoding))
        except (SyntaxError, ValueError) as error:
            raise ConfigError(f"notebook: {path} is not valid Python: {error}.") from None
        self._newline = "\r\n" if b"\r\n" in self.contents else "\n"
        self.cells, begin = [], 0
        for statement, following in itertools.zip_longest(statements, statements[1:]):
            end = (statement.end_lineno or 0) if following else len(lines)
            if following is None or following.lineno > end:
                self.cells.append(Cell(f"line {statement.lineno}", "".join(lines[begin:end])))
                begin = end

    def edited(self, edit: Edit) -> bytes:
        return self._text(edit).encode(self._encoding, "backslashreplace")

    def _text(self, edit: Edit) -> str:
        lines = [part for line in edit.explanation.splitlines() for part in textwrap.wrap(line, 96)]
        comment = "".join(f"# {line.removeprefix('### ')}\n" for line in lines)
        pieces = f"\n\n{comment}", f"{edit.code}\n\n"
        explanation, code = (piece.replace("\n", self._newline) for piece in pieces)
        cells = replace(edit, explanation=explanation, code=code).applied_to(self.cells)
        return "".join(cell.source for cell in cells)

    def _lines(self, edit: Edit) -> list[list[str]]:
        texts = "".join(cell.source for cell in self.cells), self._text(edit)
        return [[f"{line}\n" for line in text.splitlines()] for text in texts]


def read_document(path: Path) -> Document:
    return Script(path) if path.suffix.lower() == ".py" else Notebook(path)


def split_lines(text: str) -> list[str]:
    """As Python's parser counts them. `splitlines` also breaks at a form feed, among others."""
    return io.StringIO(text, newline="").readlines()
