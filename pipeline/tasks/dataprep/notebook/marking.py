"""The code that is run in place of a cell: each call reports its result to the probe.

So a model is known by the call that made it, whatever name, loop or helper it then goes through.
"""

import ast
import itertools
import re
from collections.abc import Iterator

from pipeline.tasks.dataprep.notebook.document import Cell, Site, split_lines

PROBE = "__import__('paceline_probe')"  # an import also works in the processes of `n_jobs`
_OTHER_LANGUAGE = re.compile(r"\s*%%(?!time|capture|prun)")
_CELL_MAGIC = re.compile(r"^%%.*", re.MULTILINE)
_LINE_MAGIC = re.compile(r"^([ \t]*)([!?].*|%[a-zA-Z].*|\w+ *= *[!%].*|[\w.]+\?+ *)$", re.MULTILINE)


def marked(cell: Cell, sites: list[Site]) -> str:
    """Appends the cell's calls to `sites`. The probe knows a call by its index there."""
    marks = []
    for start, end in _calls(cell.source):
        marks += [(start, -end, f"{PROBE}.made({len(sites)}, "), (end, -end, ")")]
        sites.append(Site(cell.name, start, end))
    source = cell.source
    for place, _, mark in sorted(marks, reverse=True):
        source = source[:place] + mark + source[place:]
    return source


def _calls(source: str) -> Iterator[tuple[int, int]]:
    if _OTHER_LANGUAGE.match(source):
        return
    plain = _CELL_MAGIC.sub(lambda magic: " " * len(magic[0]), source)
    no_magics = _LINE_MAGIC.sub(lambda magic: magic[1] + "0".ljust(len(magic[2])), plain)
    for text in (plain, no_magics):
        try:
            tree = ast.parse(text)
        except (SyntaxError, ValueError):  # if neither parses, running the cell will say why
            continue
        lines = split_lines(text)
        starts = [0, *itertools.accumulate(map(len, lines))]
        for call in _call_nodes(tree):
            ends = (call.lineno, call.col_offset), (call.end_lineno or 0, call.end_col_offset)
            start, end = (
                starts[line - 1] + len(lines[line - 1].encode()[:column].decode())
                for line, column in ends
            )
            yield start, end
        return


def _call_nodes(tree: ast.AST) -> Iterator[ast.Call]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Call):
            yield node
        # A compiler such as Numba would refuse the marks, and f"{x=}" would print them.
        if not isinstance(node, ast.JoinedStr) and not getattr(node, "decorator_list", None):
            waiting.extend(ast.iter_child_nodes(node))
