"""Each notebook here has habits of real ones. Every run starts a real kernel."""

import json
import subprocess
import sys
import venv
from pathlib import Path
from textwrap import dedent

import nbformat
import numpy as np
import pandas as pd
import pytest

from pipeline.tasks.dataprep.notebook.kernel import Interpreter
from tests.support.commands import call

pytestmark = pytest.mark.slow

READ = "import numpy as np, pandas as pd\ntable = pd.read_csv('data.csv')"
SPLIT = """
from sklearn.model_selection import train_test_split
X, y = table.iloc[:, :-1].values, table.iloc[:, -1].to_numpy()
X_train, X_test, y_train, y_test = train_test_split(X, y)
"""
LINEAR = "from sklearn.linear_model import LinearRegression\nmodel = LinearRegression()"
FIT = "model.fit(X_train, y_train)\nprint(model.score(X_test, y_test))"


def product_table(rows=300):
    """y is a product, which no line can follow."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["age", "dose", "noise"])
    return frame.assign(y=frame["age"] * frame["dose"] + rng.normal(0, 0.1, rows))


def uneven_table():
    """A column of noise in large units drowns the one that tells the class."""
    frame = product_table().assign(noise=lambda table: 1000 * table["noise"])
    return frame.assign(y=np.where(frame["age"] > 0, "ill", "well"))


def notebook(*sources, table=None, minor=5):
    Path("project").mkdir(exist_ok=True)
    if table is not None:
        table.to_csv("project/data.csv", index=False)
    cells = [nbformat.v4.new_code_cell(dedent(source).strip()) for source in sources]
    node = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell("# Étude"), *cells])
    if minor < 5:
        node.nbformat_minor = minor
        for cell in node.cells:
            del cell["id"]
    nbformat.write(node, "project/study.ipynb")


def prepare(*options, name="study.ipynb", out="out", fits=2):
    call("prepare", f"notebook=project/{name}", f"out={out}", f"fits={fits}", *options)
    return json.loads(Path(out, "report.json").read_text())


def run_alone(code):
    """In the notebook's folder, where Paceline cannot be imported."""
    code = f"import sys; sys.modules['pipeline'] = None\n{code}"
    return subprocess.check_output([sys.executable, "-c", code], cwd="project", text=True)


@pytest.fixture
def short_hangs(monkeypatch):
    """A cell marked `# hangs` gets one second. The others need longer on a busy machine."""
    running = Interpreter.running

    def shortened(interpreter, cells, seconds):
        short = {
            cell.name: min(seconds[cell.name], 1) for cell in cells if "# hangs" in cell.source
        }
        return running(interpreter, cells, seconds | short)

    monkeypatch.setattr(Interpreter, "running", shortened)


@pytest.fixture
def no_edit(monkeypatch):
    """Saves the second kernel, for a test of what happens in the first."""
    monkeypatch.setattr("pipeline.commands.prepare.notebook._edit", lambda *_: None)


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_copy_gains_reaches_a_submission_and_a_pickle_and_leaves_the_rest_alone(capsys):
    submit = """
    import pickle
    pickle.dump(model, open('model.pkl', 'wb'))
    pd.DataFrame({'y': model.predict([[2.0, 3.0, 0.0]])}).to_csv('data.csv', index=False)
    """
    notebook(READ, SPLIT, f"título = 'é'; {LINEAR}", FIT, submit, table=product_table(), minor=4)
    before = files("project")
    report = prepare()
    assert files("project") == before and "Running the code in" in capsys.readouterr().err
    [score] = report["own_scores"]
    assert score["before"] < 0.2 < 0.95 < score["after"] and score["cell"] == "cell 5"
    assert report["validation_score"] > 0.95 and 0 < report["standard_error"] < 0.1
    assert "+model = with_preparation(LinearRegression())" in Path("out/changes.diff").read_text()

    old, new = (nbformat.read(f"{folder}/study.ipynb", 4) for folder in ("project", "out"))
    nbformat.validate(new)
    assert new.cells[:3] + new.cells[6:] == old.cells[:3] + old.cells[4:]
    assert [cell.cell_type for cell in new.cells[3:5]] == ["markdown", "code"]
    run_alone("\n".join(cell.source for cell in new.cells if cell.cell_type == "code"))
    assert pd.read_csv("project/data.csv")["y"][0] == pytest.approx(6, abs=0.3)
    loaded = "import pickle; print(*pickle.load(open('model.pkl', 'rb')).predict([[2, 3, 0]]))"
    assert float(run_alone(loaded)) == pytest.approx(6, abs=0.3)


@pytest.mark.usefixtures("short_hangs")
def test_models_in_a_helper_and_a_loop_among_magics_plots_and_cells_that_fail_hang_or_crash():
    models = """
    %%time
    from sklearn import neighbors, tree
    from sklearn.metrics import accuracy_score
    def evaluate(model):
        return accuracy_score(y_test, model.fit(X_train, y_train).predict(X_test))
    for kind in (tree.DecisionTreeClassifier, neighbors.KNeighborsClassifier):
        print(evaluate(kind()))
    """
    plot = "%matplotlib inline\n!echo plotting\ntable.plot()"
    hang = "while True: print('x' * 99)  # hangs"
    trouble = "import not_installed", hang, "import os; os._exit(1)"
    read = READ.replace("data.csv", "/kaggle/input/wards/data.csv")
    notebook(read, plot, *trouble, SPLIT, models, table=uneven_table())
    report = prepare("cell_seconds=60", "model=KNeighborsClassifier")
    assert [model["estimator"] for model in report["models"]] == [
        "DecisionTreeClassifier()",
        "KNeighborsClassifier()",
    ]
    assert (report["model"], report["improved"]) == (2, True)
    assert "!= 'KNeighborsClassifier'" in report["code"]  # the tree is made by the same call
    assert report["own_scores"][0]["after"] > report["own_scores"][0]["before"] + 0.2
    assert report["failed_cells"] == {
        "cell 4": "ModuleNotFoundError: No module named 'not_installed'",
        "cell 5": "it ran out of time (cell_seconds)",
        "cell 6": "it ended the Python process",
    }
    assert "/kaggle/input/wards/data.csv" in Path("out/study.ipynb").read_text()


@pytest.mark.usefixtures("short_hangs", "no_edit")
def test_the_cells_after_one_that_was_interrupted_still_report_their_errors():
    hang, fit = "import time; time.sleep(999)  # hangs", "model.fit(X_train, y_train)"
    notebook(READ, SPLIT, hang, *["1 / 0"] * 4, LINEAR, fit, table=product_table())
    assert prepare("cell_seconds=60")["failed_cells"] == {
        "cell 4": "it ran out of time (cell_seconds)",
        **{f"cell {n}": "ZeroDivisionError: division by zero" for n in (5, 6, 7, 8)},
    }


def test_test_rows_choose_nothing_even_after_a_last_fit_on_all_rows():
    split = "X, y = table.values[:, :-1], table.values[:, -1]\nX_train, y_train = X[:200], y[:200]"
    cells = READ, split, LINEAR, "model.fit(X_train, y_train)", "model.fit(X, y)\nmodel.coef_"
    notebook(*cells, table=(table := product_table()))
    first = prepare()
    table.iloc[200:] = table.iloc[200:].sample(frac=1, axis=1, random_state=1).to_numpy() ** 2
    notebook(*cells, table=table)
    second = prepare(out="again")
    for key in ("models", "trials", "code", "validation_score"):
        assert first[key] == second[key]
    assert "breaks cell 6 (AttributeError" in first["verdict"] and not first["improved"]
    assert Path("again/study.ipynb").read_bytes() == Path("project/study.ipynb").read_bytes()


@pytest.mark.usefixtures("no_edit")
def test_a_slow_first_fit_changes_no_trial():
    pause = """
    import time
    class Labels(list):
        def __array__(self, dtype=None, copy=None):
            time.sleep(SECONDS)
            return y_train
    model.fit(X_train, Labels(y_train))
    """
    reports = []
    for seconds in ("0", "0.1"):
        notebook(READ, SPLIT, LINEAR, pause.replace("SECONDS", seconds), table=product_table())
        reports.append(prepare(out=f"after {seconds}"))
    assert reports[0]["trials"] and reports[0]["trials"] == reports[1]["trials"]


def test_where_nothing_helps_it_says_so_and_points_out_leaks():
    scale = """
    from sklearn.preprocessing import StandardScaler
    table[['age', 'dose']] = StandardScaler().fit_transform(table[['age', 'dose']])
    """
    other = "from sklearn.dummy import DummyRegressor\nDummyRegressor().fit(X_train, y_train)"
    scores = "model.fit(X_train, y_train).score(X_train, y_train)\nmodel.predict(X_test)"
    table = product_table().assign(y=lambda table: table["age"] + table["y"] / 100 % 0.001)
    notebook(READ, scale, SPLIT, other, LINEAR, scores, table=table)
    report = prepare("model=LinearRegression", fits=10)
    assert report["verdict"].startswith("Nothing clearly helps") and report["diff"] == ""
    assert report["models"][0]["skipped"] == "not asked for"
    assert Path("out/study.ipynb").read_bytes() == Path("project/study.ipynb").read_bytes()
    scaler, training = report["leaks"]
    assert "In cell 3, StandardScaler is fitted on 300 rows, and the model on 225" in scaler
    assert "In cell 7, the model is scored only on the rows that it was fitted on" in training
    named = {name for trial in report["trials"] for name in trial["columns"]}
    assert named and named <= {"age", "dose", "noise"}  # though the model got an array


def test_a_script_with_a_grid_search_and_data_elsewhere():
    Path("inputs/wards").mkdir(parents=True)
    Path("project").mkdir()
    uneven_table()[:150].to_csv("inputs/wards/first.csv", index=False)
    uneven_table()[150:].to_csv("second.csv", index=False)
    script = f"""
    # coding: latin-1
    import pandas as pd
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsClassifier

    def main():  # café
        train = pd.read_csv("{Path("kaggle").absolute()}/wards/first.csv")
        test = pd.read_csv("../second.csv")
        search = GridSearchCV(KNeighborsClassifier(), {{"n_neighbors": [3, 9]}}, cv=2)
        search.fit(train.drop(columns="y"), train["y"])
        print(search.best_params_, search.score(test.drop(columns="y"), test["y"]))
        print((search.best_estimator_.predict(test.drop(columns="y")) == test["y"]).mean())

    if __name__ == "__main__":
        main()
    """
    Path("project/study.py").write_bytes(dedent(script).replace("\n", "\r\n").encode("latin-1"))
    report = prepare(f"paths=[{Path('kaggle').absolute()}=inputs]", name="study.py")
    edited = Path("out/study.py").read_bytes()
    assert b"# caf\xe9\r\n" in edited and b"\n" not in edited.replace(b"\r\n", b"")
    Path("inputs").rename("kaggle")
    printed = run_alone("import runpy; runpy.run_path('../out/study.py', run_name='__main__')")
    assert float(printed.split()[-1]) == report["own_scores"][0]["after"] > 0.85


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([READ, SPLIT], r"(?s)fitted no .*cell 2: FileNotFoundError.*'data\.csv'.*paths="),
        (["x = 1"], "It must make one in its own code"),
        (
            [LINEAR, "model.fit([[1], [2]], [1, 2])"],
            r"cell 2: LinearRegression\(\): .*under 30 rows",
        ),
    ],
)
def test_a_notebook_without_a_usable_fit_is_told_why(cells, message):
    notebook(*cells)
    with pytest.raises(SystemExit, match=message):
        prepare()
    assert not Path("out").exists()


def test_mistakes_are_named_before_anything_runs():
    notebook("open('../../ran', 'w')", "y = 2")
    venv.create("bare", symlinks=True)
    for option, message in {
        "python=bare/bin/python": "pip install ipykernel scikit-learn",
        "python=nowhere": "there is no program nowhere",
        "paths=[/kaggle/input]": "as OLD=NEW",
        "metric=acuracy": "Did you mean 'accuracy'",
        "target=y": "target is for a table",
        "out=project": "already has a study.ipynb",
    }.items():
        with pytest.raises(SystemExit, match=message):
            prepare(option)
    text = Path("project/study.ipynb").read_text()
    for broken, message in {
        text.replace('"y = 2"', '"y = 2'): r"broken JSON at line \d+, in or after cell 3",
        "[]": "is not a Jupyter notebook",
        text.replace('"source"', '"sauce"'): "is not a Jupyter notebook",
    }.items():
        Path("project/study.ipynb").write_text(broken)
        with pytest.raises(SystemExit, match=message):
            prepare()


def test_a_curve_that_only_fits_between_the_days_does_not_count_as_help():
    days = np.arange(240.0)
    noise = np.random.default_rng(0).normal(0, 0.5, 240)
    table = pd.DataFrame({"day": days, "y": days / 4 + 6 * np.sin(days / 14) + noise})
    split = SPLIT.replace("(X, y)", "(X, y, shuffle=False)")
    notebook(READ, split, LINEAR, FIT, table=table)
    report = prepare()
    assert (report["split"], report["improved"]) == ("time", False)


@pytest.mark.parametrize("model", ["pipe", "GridSearchCV(pipe, {'ridge__alpha': [1, 2]}, cv=2)"])
def test_a_pipeline_with_sparse_one_hot_columns_gets_its_product(model):
    cell = f"""
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV, train_test_split
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder
    X_train, X_test, y_train, y_test = train_test_split(table.drop(columns='y'), table.y)
    towns = OneHotEncoder(handle_unknown='ignore'), ['town']
    pipe = make_pipeline(make_column_transformer(towns, remainder='passthrough'), Ridge())
    model = {model}
    """
    towns = [f"t{min(row % 100, 40 + row // 280)}" for row in range(300)]
    notebook(READ, cell, FIT, table=product_table().assign(town=towns))
    [score] = prepare(fits=0)["own_scores"]
    assert score["before"] < 0.2 < 0.95 < score["after"]
