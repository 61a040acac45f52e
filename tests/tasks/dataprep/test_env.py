from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import check_env
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pipeline.errors import ConfigError
from pipeline.tasks.dataprep.column_stats import STATISTICS, describe, target_matrix
from pipeline.tasks.dataprep.env import DataPrepEnv
from pipeline.tasks.dataprep.operators import OPERATORS
from pipeline.tasks.dataprep.scoring import CrossValidation
from pipeline.tasks.dataprep.splits import Splitter
from tests.support.tables import action, messy, own_pipeline, planted, pool


def make(data=None, **options):
    options = {"estimator": "linear", "max_columns": 16, "fit_seconds": None} | options
    return gym.make("pipeline.tasks.dataprep:DataPrep-v0", data=data, **options).unwrapped


def valid_columns(obs, operator):
    return np.flatnonzero(obs["action_mask"]["column"][action(operator)["operator"]]).tolist()


def test_it_passes_gymnasiums_checker():
    check_env(make(), skip_render_check=True)


def test_random_valid_steps_work_on_the_built_in_pool_with_every_estimator():
    rng, seen = np.random.default_rng(0), set()
    for estimator, episodes in (("linear", 10), ("neighbours", 2), ("trees", 1)):
        env = make(estimator=estimator, folds=2)
        for seed in range(episodes):
            obs, info = env.reset(seed=seed)
            seen.add(info["table"].split()[0])
            operator, column = rng.choice(np.argwhere(obs["action_mask"]["column"]))
            obs, *_, info = env.step({"operator": operator, "column": column})
            assert obs in env.observation_space
            assert f"{OPERATORS[operator].name}/successes" in info["counters"]
    assert {"penguins", "wine"} <= seen


def test_the_reward_is_the_change_in_the_cross_validated_score_less_the_cost():
    frame, folds = planted(), Splitter.of_rows(120).folds(3, seed=0)

    def score(features):
        model = make_pipeline(StandardScaler(), Ridge())
        return cross_val_score(model, features, frame["y"], cv=folds, scoring="r2").mean()

    env, features = make(pool(a=frame), step_cost=0.01), frame.drop(columns="y")
    assert env.reset(seed=0)[1]["score"] == pytest.approx(score(features))
    _, reward, terminated, _, info = env.step(action("log", 3))
    gain = score(features.assign(amount=np.log(frame["amount"]))) - max(-1, score(features))
    assert reward == pytest.approx(gain - 0.01, abs=0.01)  # our log clips at the training minimum
    assert (terminated, info["steps"]) == (False, ["Take the logarithm of 'amount'."])
    assert env.step(action("min_max", 1))[1] < 0  # a useless step earns nothing
    assert env.step(action("stop"))[1:4] == (0, True, False)


def test_a_loss_can_be_undone():
    env = make(pool(a=planted()), undo_losses=True)
    env.reset(seed=0)
    assert env.step(action("log", 3))[1] > 0.3
    obs, reward, *_, info = env.step(action("drop", 3))
    assert (reward, len(info["steps"]), valid_columns(obs, "drop")) == (-0.002, 1, [1, 2])


def test_masks_rule_out_invalid_and_repeated_pairs_and_the_target_is_no_column():
    env = make(pool(a=messy()), max_steps=3)
    obs, _ = env.reset(seed=0)
    assert obs["columns"].any(1).sum() == 1 + 4
    assert valid_columns(obs, "log") == [0, 1, 2]
    assert valid_columns(obs, "fill_label") == [0, 3, 4]
    assert valid_columns(obs, "parse_number") == [4]
    assert valid_columns(obs, "pca") == valid_columns(obs, "stop") == [0]
    obs = env.step(action("log", 1))[0]
    assert valid_columns(obs, "log") == [2]
    assert 1 not in valid_columns(obs, "box_cox")
    obs = env.step(action("pca"))[0]
    assert not obs["action_mask"]["operator"][action("pca")["operator"]]
    _, reward, _, truncated, info = env.step(action("log", 3))
    assert (reward, truncated, len(info["steps"])) == (-0.05, True, 2)


def test_statistics_by_hand():
    target = target_matrix(np.array([0.0, 1, 2, 3, 9]), classification=False)
    facts = describe(np.array([1, 1, 1, 5, np.nan]), target)
    named = dict(zip(STATISTICS, facts.statistics, strict=True))
    assert (facts.missing_share, facts.distinct, facts.minimum, facts.whole) == (0.2, 2, 1, True)
    assert (named["mode_share"], named["distinct_share"]) == (0.75, 0.5)
    assert named["skew"] == pytest.approx(np.arcsinh(2 / 3**0.5) / 2)
    assert named["gap_fit"] == pytest.approx(6 / (50 * 0.8) ** 0.5)


def test_a_pipeline_is_fitted_once_whatever_the_order_of_its_steps_or_the_env():
    envs = [make(folder) for folder in [pool(a=planted())] * 2]
    folds = np.full(3, 0.5)
    with mock.patch.object(CrossValidation, "fold_scores", return_value=folds) as score:
        for env, columns in zip(envs, ([1, 2], [2, 1]), strict=True):
            env.reset(seed=0)
            for column in columns:
                env.step(action("clip", column))
    assert score.call_count == 4  # the baseline, each step alone, and both


@pytest.mark.slow
@pytest.mark.parametrize(("how", "seconds"), [("raise", None), ("hang", 1.5), ("exit", 30)])
def test_a_failed_fit_is_penalised_and_the_episode_goes_on(how, seconds):
    fragile = {"_target_": "tests.support.tables.Fragile", "how": how}
    before = set(psutil.Process().children())
    with make(pool(a=planted()), estimator=fragile, fit_seconds=seconds) as env:
        env.reset(seed=0)
        obs, reward, terminated, _, info = env.step(action("drop", 1))
        assert (reward, terminated, info["steps"]) == (-0.05, False, [])
        assert info["counters"] == {"drop/failures": 1, "drop/reward": -0.05}
        assert valid_columns(obs, "drop") == [2, 3]
        assert env.step(action("log", 3))[1] > 0.3
    assert set(psutil.Process().children()) <= before


def test_a_users_pipeline_is_the_one_to_beat_and_keeps_its_columns():
    frame = planted()
    env = make(pool(a=frame), estimator={"_target_": "tests.support.tables.own_pipeline"})
    obs, info = env.reset(seed=0)
    folds = Splitter.of_rows(120).folds(3, seed=0)
    own = cross_val_score(own_pipeline(), frame.drop(columns="y"), frame["y"], cv=folds).mean()
    assert info["score"] == pytest.approx(own)
    assert valid_columns(obs, "drop") == valid_columns(obs, "bins") == []
    assert env.step(action("log", 3))[1] > 0.3


@pytest.mark.parametrize(
    ("manifest", "options", "message"),
    [
        (None, {}, "needs .*manifest.yaml"),
        ("", {}, "lists no tables"),
        ("a.csv: [y", {}, "not valid YAML"),
        ("a.csv: {tagret: y}", {}, "a.csv: Unknown key 'tagret'. Did you mean 'target'"),
        ("a.csv: {task: regression}", {}, "a.csv: target must be a name"),
        ("a.csv: {target: y, path: b.csv}", {}, "Unknown key 'path'"),
        ("a.csv: {target: y, header: maybe}", {}, "header must be true or false"),
        ("a.csv: {target: y, encoding: klingon}", {}, "encoding must be .* not 'klingon'"),
        ("a.csv: y", {"fold": 3}, "Did you mean 'folds'"),
        ("a.csv: {target: y, ignroe: x}", {}, "Did you mean 'ignore'"),
        ("a.csv: {target: y, task: ranking}", {}, "task cannot be 'ranking'"),
        ("b.csv: y", {}, "Cannot read .*b.csv"),
        ("a.csv: y", {"max_columns": 2}, "a table with 3 columns"),
        ("a.csv: y", {"folds": 1}, "folds must be a whole number from 2"),
        ("a.csv: y", {"estimator": "tree"}, "Did you mean 'trees'"),
        ("a.csv: y", {"estimator": {"_target_": "sklearn.svm.SVC"}}, "not for regression"),
        ("a.csv: y", {"metric": "accuracy"}, "No baseline could be scored"),
    ],
)
def test_mistakes_are_named(manifest, options, message):
    path = Path(pool(a=planted()), "manifest.yaml")
    path.unlink() if manifest is None else path.write_text(manifest)
    with pytest.raises(ConfigError, match=message):
        make("pool", **options).reset(seed=0)


def test_a_manifest_gives_the_encoding_and_numbers_may_have_any_type():
    folder = Path(pool(a=planted()))
    frame = planted().rename(columns={"y": "Łódź"})
    frame.to_csv(folder / "a.csv", index=False, encoding="cp1250")
    options = "target: Łódź, encoding: cp1250, task: Regression, header: True, ignore: amount"
    (folder / "manifest.yaml").write_bytes(f"a.csv: {{{options}}}".encode())
    env = DataPrepEnv(
        data=folder, estimator=("linear",), folds=np.int64(2), max_columns=2.0, fit_seconds=None
    )
    assert env.action_space["column"].n == 3
    assert env.reset(seed=0)[1]["table"] == "a.csv"
