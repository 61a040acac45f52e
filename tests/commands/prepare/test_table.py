import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.tasks.dataprep.env import DataPrepEnv
from pipeline.tasks.dataprep.loading import Source, load
from pipeline.tasks.dataprep.operators import OPERATORS
from pipeline.tasks.dataprep.plan import Plan, PlanStep
from pipeline.tasks.dataprep.prepare.report import _prepared
from tests.support.commands import call
from tests.support.rig import ENVIRON, command, interrupted, metrics, resume, same_weights, train
from tests.support.tables import messy, planted, pool, save

pytestmark = pytest.mark.slow


def prepare(frame, *options, out="out", fits=4):
    fixed = f"table={save(frame)}", "target=y", f"out={out}", f"fits={fits}", "fit_seconds=null"
    call("prepare", *fixed, *options)
    return json.loads(Path(out, "report.json").read_text())


def run_script(out="out"):
    """Where Paceline cannot be imported."""
    blocked = "import sys, runpy; sys.modules['pipeline'] = None; "
    code = blocked + f"runpy.run_path('{out}/prepare.py', run_name='__main__')"
    printed = subprocess.check_output([sys.executable, "-c", code], env=ENVIRON, text=True)
    return float(printed.split()[-1])


def run_notebook(monkeypatch):
    monkeypatch.chdir("out")
    names = {}
    for cell in json.loads(Path("prepare.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec(cell["source"], names)
    return names["score"]


def training(policy, *more):
    sizes = "env.kwargs.max_columns=3", "env.kwargs.max_steps=1", "env.kwargs.folds=2"
    return [
        *("env=dataprep", f"policy={policy}", "env_manager=base", "loggers=[]", *sizes),
        *(f"env.data={Path(pool(a=planted())).absolute()}", "env.kwargs.estimator=linear"),
        *("env.kwargs.fit_seconds=null", "env.reward_scale=1", "evaluator.n_episode=1", *more),
    ]


def test_the_built_in_agent_finds_a_planted_fix_that_the_script_and_notebook_reproduce(monkeypatch):
    done = command(
        f"table={save(planted())}", "target=y", "out=out", "fits=8", cwd=".", module="entry.prepare"
    )
    report = json.loads(Path("out/report.json").read_text())
    assert report["test_score"] > max(0.9, report["baseline_test_score"] + 0.2)
    assert done.stdout.startswith(Path("out/steps.txt").read_text())
    assert "'amount'" in done.stdout
    assert pd.read_csv("out/prepared.csv")["split"].value_counts()["test"] == 24
    assert run_script() == pytest.approx(report["test_score"], abs=1e-9)
    assert run_notebook(monkeypatch) == pytest.approx(report["test_score"], abs=1e-9)


def test_test_rows_cannot_influence_the_search():
    frame = messy()
    first = prepare(frame)
    rows = np.array(first["test_rows"]) - 2  # the header is row 1
    frame = frame.astype(object)
    frame.loc[rows, ["size", "code", "town"]] = [-1e6, "n/k", "Rome"]
    frame.loc[rows, "y"] = "no"
    second = prepare(frame, out="again")
    assert first["test_score"] != second["test_score"]
    for key in ("trials", "steps", "validation_score", "test_rows"):
        assert first[key] == second[key]
    assert Path("out/prepare.py").read_text() == Path("again/prepare.py").read_text()


def test_random_labels_give_chance_on_test_rows():
    frame = planted(rows=1000, noise_columns=5)
    frame["y"] = np.random.default_rng(1).permutation(["a", "b"] * 500)
    report = prepare(frame, "test_share=0.5", fits=15)
    assert abs(report["test_score"] - 0.5) < 3 * 0.5 / 500**0.5


def test_without_a_gain_it_returns_the_baseline_and_says_so(capsys):
    frame = planted().assign(y=lambda table: 2 * table["noise0"] + table["noise1"])
    report = prepare(frame[["noise0", "noise1", "y"]], fits=0)
    assert (report["improved"], report["steps"]) == (False, [])
    assert report["test_score"] == report["baseline_test_score"] > 0.99
    assert "no gain in 0 fits, so this is the baseline" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore")
def test_names_and_cells_stay_text_in_code_and_spreadsheets(monkeypatch):
    hostile = "=x'\"\"\"\nopen('owned', 'w')#<b>\\"
    frame = planted().rename(columns={"amount": hostile})
    frame["y"] = np.where(frame["y"] > 0, "=1+1", "@no")
    report = prepare(frame.assign(town=["=A1", "b"] * 60), "metric=neg_brier_score", fits=8)
    assert any(hostile in step["columns"] for step in report["steps"])
    table = pd.read_csv("out/prepared.csv")
    assert not any(text[0] in "=@" for text in [*table.columns, *table["y"]])
    assert run_notebook(monkeypatch) == pytest.approx(report["test_score"])
    assert not list(Path("..").rglob("owned"))


def test_a_users_pipeline_is_the_baseline():
    Path("features.py").write_text(
        "from sklearn.compose import make_column_transformer as columns\n"
        "from sklearn.compose import make_column_selector as select\n"
        "from sklearn.linear_model import Ridge\n"
        "from sklearn.pipeline import make_pipeline\n"
        "def make(alpha):\n"
        "    kept = [['amount', 'flag'], select(dtype_include='int64')]\n"
        "    return make_pipeline(columns(*(('passthrough', k) for k in kept)), Ridge(alpha))\n"
    )
    frame = planted().assign(flag=[True, False] * 60, count=range(120))
    report = prepare(frame, "estimator={_target_:features.make,alpha:3}", fits=8)
    test = frame.iloc[np.array(report["test_rows"]) - 2]
    train_rows = frame.drop(test.index)
    own = sys.modules.pop("features").make(3).fit(train_rows, train_rows["y"])
    assert report["baseline_test_score"] == pytest.approx(own.score(test, test["y"]))
    assert report["test_score"] > 0.9
    assert run_script() == pytest.approx(report["test_score"])


def test_names_are_taken_as_typed_and_the_metric_settles_the_task():
    frame = planted().rename(columns={"noise0": "1.50", "noise1": "w[kg]"})
    frame["größe (m²), 2"] = frame.pop("y").round()
    options = "target=größe (m²), 2", "ignore=[1.50,w[kg]]", "metric=r2"
    assert prepare(frame, *options, fits=0)["task"] == "regression"
    assert list(pd.read_parquet("out/test.parquet")) == ["amount", "größe (m²), 2"]


def test_the_steps_are_kept_if_the_test_rows_cannot_be_scored():
    frame = planted().assign(day=range(120), y=[0, 1] * 45 + [0] * 30)
    with pytest.raises(SystemExit, match="test rows cannot be scored"):
        prepare(frame, "time=day", "metric=roc_auc", fits=1)
    assert json.loads(Path("out/report.json").read_text())["test_score"] is None
    assert Path("out/prepare.py").exists()


def test_it_replaces_no_file_and_leaves_none_after_a_mistake():
    Path("out").mkdir()
    Path("out/prepare.py").write_text("mine")
    with pytest.raises(SystemExit, match=r"already has a prepare\.py"):
        prepare(planted())
    with pytest.raises(SystemExit, match="Did you mean 'accuracy'"):
        prepare(planted(), "metric=acuracy", out="other")
    assert (Path("out/prepare.py").read_text(), Path("other").exists()) == ("mine", False)


@pytest.mark.parametrize(
    ("policy", "settings"),
    [
        ("ppo", ["collector.n_sample=64", "max_env_step=512"]),
        ("a2c", ["max_env_step=640"]),
        ("pg", ["max_env_step=400"]),
        ("dqn", ["learner.random_collect_size=200", "max_env_step=600"]),
    ],
)
def test_each_algorithm_learns_a_planted_fix(policy, settings, tmp_path):
    summary = train(tmp_path / "run", *training(policy, *settings))
    obs, _ = DataPrepEnv(data="pool", estimator="linear", max_columns=3, fit_seconds=None).reset(
        seed=0
    )
    chosen = pipeline.load_agent("run", "last").act(obs)
    assert OPERATORS[chosen["operator"]].family == "transform"
    assert summary["final_return"] > 0.5
    outcomes = [count for name, count in summary["counters"].items() if "/reward" not in name]
    assert sum(outcomes) == summary["env_steps"]
    # On a wider table that it has not seen, with the column in another place.
    wider = planted(seed=1, noise_columns=5).iloc[:, ::-1]
    assert prepare(wider, "run=run", fits=2)["test_score"] > 0.85


def test_a_run_resumes_exactly_with_its_counters_and_knows_its_tables(tmp_path, capsys):
    overrides = training("a2c", "max_env_step=96", "env.kwargs.max_steps=3")
    whole = train(tmp_path / "whole", *overrides)
    interrupted(tmp_path / "cut", 2, *overrides)
    assert resume("cut")["counters"] == whole["counters"]
    assert same_weights("whole", "cut") and metrics("whole") == metrics("cut")
    prepare(planted(), "run=cut", fits=1)
    assert "The agent was trained on this table" in capsys.readouterr().err


def test_the_encoding_option_reaches_the_reader():
    planted().rename(columns={"y": "Łódź"}).to_csv("a.csv", index=False, encoding="cp1250")
    call("prepare", "table=a.csv", "target=Łódź", "out=out", "fits=0", "encoding=cp1250")
    assert json.loads(Path("out/report.json").read_text())["target"] == "Łódź"
    assert Path("out/steps.txt").read_text().startswith("Read a.csv, as cp1250 text.")


def test_dates_give_their_season():
    days = pd.date_range("2019-01-01", periods=400, freq="3D")
    noise = np.random.default_rng(0).normal(0, 0.05, (2, 400))
    frame = pd.DataFrame({"day": days.strftime("%d.%m.%Y"), "other": noise[0]})
    report = prepare(frame.assign(y=np.sin(days.day_of_year / 58.13) + noise[1]), fits=8)
    assert report["baseline_test_score"] < 0.1 and report["test_score"] > 0.98
    assert run_script() == pytest.approx(report["test_score"], abs=1e-9)


def test_a_class_named_na_is_a_class_and_postal_codes_are_labels():
    frame = planted().assign(y=["NA", "EU", "AS"] * 40, zip=["02134", "10001", "94110"] * 40)
    report = prepare(frame, "keep=[zip]", fits=0)
    assert (report["train_row_count"], report["test_score"]) == (96, 1)
    assert set(pd.read_parquet("out/train.parquet")["zip"]) == {"02134", "10001", "94110"}


def test_the_search_spends_its_fits_keeps_only_what_helps_and_reports_its_rivals():
    report = prepare(planted(rows=300, noise_columns=4), fits=40)
    assert report["fits"] in (39, 40)  # one is left over if pruning comes down to a single step
    assert report["stop_reason"] == "fits" and 1 <= len(report["steps"]) <= 2
    assert report["boosted_trees_test_score"] > 0.9 > report["tuned_baseline_test_score"]
    assert set(report["tuned_baseline_setting"]) == {"alpha"}


def test_a_copy_of_the_target_is_left_out_until_it_is_kept(capsys):
    frame = planted().assign(y=[0, 1, 1] * 40, letter=["stay", "left", "left"] * 40)
    assert prepare(frame, fits=0)["test_score"] < 0.8
    assert "'letter' is left out" in capsys.readouterr().out
    assert "letter" not in pd.read_parquet("out/train.parquet")
    assert prepare(frame, "keep=[letter]", fits=0, out="kept")["test_score"] == 1


def test_a_training_row_is_not_encoded_with_its_own_target():
    frame = pd.DataFrame({"label": [f"a{i}" for i in range(100)], "y": np.arange(100.0) ** 0.5})
    dataset = load(Source(save(frame), "y"), test_share=0.2)
    plan = Plan((PlanStep("target_encode", (0,)),))
    table = _prepared(dataset, dataset.problem(3, 0), plan).query("split == 'train'")
    assert table["label"].nunique() == 5  # no label repeats, so each gets the other folds' mean
    assert table["label"].corr(table["y"]) < 0
