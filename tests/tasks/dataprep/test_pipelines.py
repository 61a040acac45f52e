"""The scorer, the real pipeline and the generated script are three forms of one plan."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from pipeline.tasks.dataprep.building import kept_rows, preparation
from pipeline.tasks.dataprep.cases import Case
from pipeline.tasks.dataprep.estimators import Model
from pipeline.tasks.dataprep.loading import Source, load
from pipeline.tasks.dataprep.operators import OPERATORS
from pipeline.tasks.dataprep.prepare.choosing import Choice
from pipeline.tasks.dataprep.prepare.report import conclude
from pipeline.tasks.dataprep.scoring import CrossValidation, fitting, metric_function
from pipeline.tasks.dataprep.standalone import Clip, first_number
from pipeline.tasks.dataprep.workbench import Workbench
from tests.support.tables import messy, save

METRIC, MODEL = "neg_log_loss", Model("linear")
FOUND = {"improved": True, "fits": 1, "validation_score": 0, "baseline_validation_score": 0}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("index", range(1, len(OPERATORS)), ids=[o.name for o in OPERATORS[1:]])
def test_every_operator_scores_the_same_in_all_three(index, tmp_path, monkeypatch):
    monkeypatch.setattr(f"{conclude.__module__}.rival_scores", lambda *_: {})  # slow, and unused
    table = messy()
    if OPERATORS[index].name.startswith("date"):
        table["day"] = pd.date_range("2020-01-01", periods=len(table), freq="5D")
    elif OPERATORS[index].name in ("all_products", "similarities"):  # they need few features
        del table["note"]
    dataset = load(Source(save(table), "y"), test_share=0.2)
    problem = dataset.problem(folds=2, seed=0)
    scorer = CrossValidation(problem, MODEL, METRIC)
    bench = Workbench(Case(problem, MODEL, scorer), 5, pool=2)
    plan = bench.extended(index, np.flatnonzero(bench.valid_pairs()[index])[0])
    bench.adopt(plan, scorer.score(plan))

    scores = []
    for rows, scored in problem.folds:
        rows = kept_rows(plan, problem, rows)
        pipeline = make_pipeline(preparation(plan, problem), MODEL.make(problem.task))
        pipeline.fit(problem.features.iloc[rows], problem.target[rows])
        inputs = problem.features.iloc[scored]
        assert len(pipeline.predict(inputs)) == len(scored)
        scores.append(metric_function(METRIC)(pipeline, inputs, problem.target[scored]))
    tied = OPERATORS[index].name == "pca"  # rounding picks among components of equal variance
    assert bench.score == pytest.approx(np.mean(scores), abs=0.01 if tied else 1e-4)

    report, files = conclude(dataset, problem, MODEL, METRIC, Choice(plan, plan, FOUND), {})
    for name, contents in files.items():
        (tmp_path / name).write_bytes(contents)
    script = {"__name__": "__main__", "__file__": "prepare.py"}
    with fitting():
        exec(files["prepare.py"], script)
    assert script["score"] == pytest.approx(report["test_score"], abs=1e-12)
    assert files["prepared.csv"].count(b"\n") == 1 + len(dataset.target)


def test_a_log_is_safe_below_the_training_range():
    clip = Clip(low=0).fit([[2.0], [np.nan], [8.0]])
    np.testing.assert_equal(clip.transform([[-1.0], [np.nan], [99.0]]), [[2], [np.nan], [99]])


def test_the_first_number_in_a_text():
    cells = np.array(
        [["about 12.5 kg", "-3 °C", "1,200 m", "2,5 l", "B-52", "none", np.nan]], object
    )
    np.testing.assert_equal(first_number(cells), [[12.5, -3, 1200, 2.5, 52, np.nan, np.nan]])


def test_the_brier_score_allows_an_unseen_class():
    class Fixed:
        classes_ = np.array(["a", "b"])

        def predict_proba(self, _):
            return np.array([[0.75, 0.25], [0.5, 0.5]])

    score = metric_function("neg_brier_score")(Fixed(), None, np.array(["a", "c"]))
    assert score == -(2 * 0.25**2 + (0.5 + 1)) / 2 / 2
