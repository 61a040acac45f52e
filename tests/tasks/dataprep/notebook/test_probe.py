"""One kernel fits models in many ways, and each must be understood."""

import pytest

from pipeline.commands.options import command_options
from pipeline.commands.prepare.notebook import _choose_model
from pipeline.commands.prepare.options import PrepareOptions
from pipeline.tasks.dataprep.notebook.document import read_document
from pipeline.tasks.dataprep.notebook.fits import fits_of
from pipeline.tasks.dataprep.notebook.kernel import Interpreter
from pipeline.tasks.dataprep.notebook.scratch import Scratch

SCRIPT = """
import pickle, numpy as np, pandas as pd
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupShuffleSplit, TimeSeriesSplit, train_test_split
df = pd.DataFrame({'ward': np.arange(200) % 20, 'x': np.random.rand(200)})
df['day'] = pd.date_range('2024-01-01', periods=200)[::-1]
df['y'] = df.x + np.random.rand(200)
def use(model, train, test):
    model.fit(train[['x']].values, train.y.values).score(test[['x']].values, test.y.values)
    return model
train_test_split([['a'], ['b', 'c'], [], ['d']])
use(Ridge(1), *train_test_split(df, train_size=101))
use(Ridge(2), df[df.day < '2024-06-01'], df[df.day >= '2024-06-01'])
use(Ridge(3), df[df.ward % 4 > 0], df[df.ward % 4 == 0])
X, y = df[['x']].values, df.y.values + 1
Ridge(4).fit(X[:111], y[:111]).score(X[111:], y[111:])
rows, _ = next(GroupShuffleSplit(test_size=0.3).split(X, groups=df.ward))
Ridge(5).fit(X[rows], y[rows])
rows, _ = next(TimeSeriesSplit(2).split(X))
Ridge(6).fit(X[rows], y[rows])
pickle.dumps(use(DummyRegressor(), *train_test_split(df, train_size=102)))
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, path = tmp_path_factory.mktemp("k"), tmp_path_factory.mktemp("project") / "study.py"
    path.write_text(SCRIPT)
    document = read_document(path)
    interpreter = Interpreter(None, Scratch(document, [], folder / "copy"), path.name, folder)
    with interpreter.running(document.cells, {c.name: None for c in document.cells}) as run:
        assert not run.failures
        yield run


@pytest.mark.slow
def test_folds_follow_the_notebooks_own_split(run):
    splitters = [fit.problem(run)[1] for fit in fits_of(run)]
    assert [(splitter.kind, splitter.count) for splitter in splitters] == [
        ("random", 101),
        ("time", 152),
        ("group", 15),
        ("time", 111),
        ("group", 14),
        ("time", 68),
        ("random", 102),
    ]
    assert splitters[1].keys.tolist() == [*range(152)][::-1]  # by date, not by row


def test_the_saved_model_is_chosen_and_otherwise_the_best(run):
    fits = fits_of(run)
    options = command_options("prepare", PrepareOptions, ["out=out"])
    assert _choose_model(fits, run, options)[0].fit.name == "DummyRegressor"
    trials, models = _choose_model(fits[:-1], run, options)
    assert trials.own_score() == max(model["score"] for model in models)
