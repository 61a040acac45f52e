"""A notebook that changes files in every way it can. All of them are the test's own."""

import os
import sqlite3
import venv
import zipfile
from pathlib import Path

import pytest

from pipeline.tasks.dataprep.notebook import confinement, kernel
from pipeline.tasks.dataprep.notebook.document import read_document
from pipeline.tasks.dataprep.notebook.scratch import Scratch

pytestmark = pytest.mark.slow

IN_PYTHON = """
import os, pickle, shutil, sqlite3, joblib, pandas as pd
from pathlib import Path
Path('~/project/a.txt').expanduser().write_text('new'); assert open('a.txt').read() == 'new'
open(USER + '/project/a.txt', 'a').write('er'); assert open('a.txt').read() == 'newer'
open('/kaggle/input/a.txt', 'a').write('!'); assert open('/kaggle/input/a.txt').read() == 'mine!'
open('../b.txt', 'w').write('up'); assert open(USER + '/b.txt').read() == 'up'
open(USER + '/link', 'a').write('?'); assert open(USER + '/link').read() == 'mine?'
open('.hidden/a.txt', 'w').close(); assert os.path.getsize('.hidden/a.txt') == 0
os.rename(USER + '/data/b.txt', USER + '/data/c.txt'); open(USER + '/data/c.txt', 'a').write('c')
assert sorted(os.listdir(USER + '/data')) == ['a.txt', 'c.txt']
os.chmod(USER + '/other/a.txt', 0o600); os.truncate(USER + '/other/b.txt', 1)
os.link(USER + '/a.txt', 'hard'); open('hard', 'w').close()
open(USER + '/old/c.txt', 'w').close(); assert len(list(Path(USER, 'old').rglob('*.txt'))) == 5
shutil.rmtree(USER + '/old'); assert not Path(USER, 'old').exists()
os.makedirs(USER + '/old/models'); joblib.dump([1], USER + '/old/models/m.bz2')
assert joblib.load(USER + '/old/models/m.bz2') == [1]
shutil.copytree(USER + '/old', USER + '/new'); assert os.listdir(USER + '/new/models') == ['m.bz2']
pd.DataFrame({'a': [7]}).to_parquet(USER + '/t.pq')
assert pd.read_parquet(USER + '/t.pq').a[0] == 7
import pyarrow.parquet as pq; pq.write_table(pq.read_table(USER + '/t.pq'), USER + '/b.txt')
db = sqlite3.connect(USER + '/db'); db.execute('insert into t values (2)'); db.commit()
assert db.execute('select sum(n) from t').fetchone() == (3,)
!echo gone > {USER}/other/a.txt; rm {USER}/other/b.txt; chmod 0 {USER}/a.txt; touch {USER}/db
!{USER}/env/bin/python -c "open('{USER}/b.txt', 'w')"
"""
ELSEWHERE = """
!echo shell > ~/project/b.txt
assert open('b.txt').read() == 'shell\\n'
!{USER}/env/bin/python -m pip install --no-index {USER}/toy-1-py3-none-any.whl 2> pip.txt
assert 'Permission denied' in open('pip.txt').read()
assert joblib.Parallel(2)(joblib.delayed(abs)(n) for n in (-1, -2)) == [1, 2]
"""
ARROW = "import pyarrow as pa; pa.OSFile(USER + '/other/a.txt', 'w')"
PROGRAM = "import subprocess; subprocess.run(['rm', USER + '/a.txt'])"


@pytest.fixture
def user(tmp_path, monkeypatch):
    home = tmp_path.resolve() / "user"
    for folder in ("", "project", "project/.hidden", "data", "other", "old", "old/deep"):
        (home / folder).mkdir()
        for name in ("a.txt", "b.txt"):
            (home / folder / name).write_text("mine")
    (home / "link").symlink_to(home / "other/a.txt")
    sqlite3.connect(home / "db").executescript("create table t (n); insert into t values (1)")
    (home / "project/study.py").touch()
    monkeypatch.setenv("HOME", str(home))
    return home


def state(home):
    return {
        path: (path.stat().st_mode, path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in home.rglob("*")
    }


def failures(home, lines):
    """By line. The user's files must be as they were."""
    before, folder = state(home), home.parent / "k"
    folder.mkdir()
    document = read_document(home / "project/study.py")
    scratch = Scratch(document, [f"/kaggle/input={home}/data"], folder / "copy")
    lines = [f"USER = {str(home)!r}", *filter(None, lines.splitlines())]
    cells = [kernel.Cell(line, line) for line in lines]
    interpreter = kernel.Interpreter(None, scratch, "study.py", folder)
    with interpreter.running(cells, dict.fromkeys(lines, 120)) as run:
        assert state(home) == before
        return run.failures


@pytest.mark.skipif(not confinement.launcher(os.curdir), reason="this system cannot confine")
def test_no_file_changes_and_the_notebook_reads_back_what_it_wrote(user):
    venv.create(user / "env", symlinks=True)
    pip = Path(pytest.importorskip("pip").__file__).parent
    (next(user.glob("env/lib/*/site-packages")) / "pip").symlink_to(pip)
    with zipfile.ZipFile(user / "toy-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("toy.py", "")
        wheel.writestr("toy-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy\nVersion: 1")
        wheel.writestr("toy-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("toy-1.dist-info/RECORD", "")
    failed = failures(user, f"{IN_PYTHON}{ELSEWHERE}{ARROW}\n{PROGRAM}")
    assert list(failed) == [ARROW], failed
    assert failed[ARROW].startswith("PermissionError")


def test_without_confinement_python_still_writes_to_copies_and_starts_no_program(user, monkeypatch):
    monkeypatch.setattr(kernel, "launcher", lambda _: [])
    failed = failures(user, IN_PYTHON + PROGRAM)
    assert list(failed) == [PROGRAM], failed
    assert "cannot keep another program" in failed[PROGRAM]
