import pytest

from pipeline.tasks.dataprep.notebook.document import Cell
from pipeline.tasks.dataprep.notebook.marking import PROBE, marked
from pipeline.tasks.dataprep.notebook.report import _quoted


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("é = A().fit(b())", "é = P(0, P(2, A()).fit(P(1, b())))"),
        ("%%time\nif x:\n  !ls\n  %cd ..\nA()", "%%time\nif x:\n  !ls\n  %cd ..\nP(0, A())"),
        ("x = (7\n%f(2))", "x = (7\n%P(0, f(2)))"),
        ("%%writefile a.py\nA()", "%%writefile a.py\nA()"),
        ("@jit\ndef f(): g()\nf'{g()=}'", "@jit\ndef f(): g()\nf'{g()=}'"),
        ("if x:\n  !pip install a", "if x:\n  !pip install a"),
        ("print 'old'", "print 'old'"),
    ],
)
def test_calls_are_marked_and_nothing_else_changes(source, expected):
    sites = []
    assert marked(Cell("cell 1", source), sites).replace(f"{PROBE}.made", "P") == expected
    assert all(source[site.start : site.end].endswith(")") for site in sites)


def test_a_columns_name_stays_text_in_markdown():
    assert _quoted("Leave out '<img>`$x$' and 'b'.") == "Leave out ``'<img>`$x$' and 'b'``."
