"""Episodes that lack the metric, fail or are cut never flatter a score."""

import functools
import json
from math import inf, nan
from pathlib import Path

import imageio_ffmpeg
import pytest

import pipeline
from pipeline.errors import ConfigError, EnvError, RunError
from pipeline.evaluators.episodes import Episode, Episodes, play
from pipeline.evaluators.metric import Metric, order
from tests.support.rig import Rig, checkpoint, metrics, toy, train

RUN = Path("run")
scored = functools.partial(toy, module="scored_envs")
LAPS = "evaluator.metric=lap", "evaluator.env_num=1", "evaluator.n_episode=4"


@pytest.mark.parametrize(
    ("values", "mean"),
    [([6, 2, nan, inf], 2), ([-6, -2, nan, -inf], -8), ([3, -1], 1), ([nan, inf], None)],
)
def test_a_missing_value_makes_the_mean_worse_whatever_its_sign(values, mean):
    assert Metric.of(values).mean == mean


def test_below_zero_an_agent_that_always_finishes_beats_a_quick_one_that_does_not():
    quick, sure = Metric.of([-1, nan]), Metric.of([-9, -9])
    assert order(None, 0) < order(quick.mean, quick.share) < order(sure.mean, sure.share)
    assert sure.reaches(-9) and not quick.reaches(-9)
    assert not Metric.of([0, nan]).reaches(0)


@pytest.mark.parametrize(
    ("lap", "other", "goal", "mean"),
    [(8, "null", 7, 2), (8, "nan", 7, 2), (8, "inf", 7, 2), (-3, "-inf", -20, -12)],
)
def test_an_agent_that_finishes_one_lap_in_four_is_reported_so(lap, other, goal, mean):
    summary = train(RUN, *scored("Laps", lap=lap, other=other), *LAPS, f"env.stop_value={goal}")
    assert (summary["stop_reason"], summary["final_metric"]) == ("max_env_step", mean)
    json.loads((RUN / "summary.json").read_text(), parse_constant=pytest.fail)
    [row], update = metrics(RUN, "eval_return"), metrics(RUN, "train_return")[0]
    assert (row["eval_info/lap"], row["eval_episodes_with/lap"]) == (mean, 1)
    assert (update["train_info/lap"], update["train_episodes_with/lap"]) == (mean, 8)
    score = pipeline.evaluate(RUN)
    assert (score["info"], score["episodes_with"]) == ({"lap": mean}, {"lap": 5})


def test_a_key_that_is_only_logged_has_the_mean_of_the_episodes_that_gave_it():
    train(RUN, *scored("Laps"), *LAPS, "evaluator.metric=return", "env.info_keys=[lap]")
    [row] = metrics(RUN, "eval_return")
    assert (row["eval_info/lap"], row["eval_episodes_with/lap"]) == (8, 1)


def test_a_metric_that_no_evaluation_has_earned_yet_does_not_end_the_run():
    settings = *scored("Laps"), *LAPS, "+env.eval_kwargs.lap=null", "evaluator.every_env_steps=32"
    summary = train(RUN, *settings)
    assert (summary["env_steps"], summary["best_metric"], summary["best_return"]) == (96, None, 1)


def test_a_metric_that_never_comes_is_refused_at_the_end_and_a_misspelt_one_at_once():
    often = *scored("Laps", other=1), "evaluator.every_env_steps=32"
    with pytest.raises(ConfigError, match="no episode of the whole run had 'speed'"):
        train(RUN, *often, "evaluator.metric=speed")
    assert checkpoint(RUN)["env_step"] == 96
    with pytest.raises(ConfigError, match="Did you mean 'lap'"):
        train(Path("typo"), *often, "evaluator.metric=laps", "env.info_sum_keys=[laps]")
    assert metrics("typo")[-1]["env_step"] == 32


@pytest.mark.parametrize(
    ("whole", "failed", "limit", "charged"),
    [
        ((-10, 10), (-6, 2), 10, -30),  # its own rate is the worst
        ((-8, 4), (0, 0), 10, -20),
        ((-8, 4), (-1, 1), inf, -8),
        ((10, 10), (3, 3), 10, 3),
        ((2, 10), (9, 3), 10, 2),  # it might yet have lost what the whole one did
    ],
)
def test_a_failed_episode_pays_for_the_steps_that_it_missed(whole, failed, limit, charged):
    played = [Episode(*whole, {}), Episode(*failed, {}, failed=True)]
    assert Episodes(played, time_limit=limit).returns == [whole[0], charged]


def test_a_blow_up_ends_its_episode_as_a_failure_in_a_run_in_evaluate_and_on_film():
    train(RUN, *scored("Rickety", period=0), "+env.eval_kwargs.period=2", "evaluator.env_num=1")
    [row] = metrics(RUN, "eval_return")
    assert (row["eval_return"], row["eval_length"]) == (-20, 6)
    assert (row["eval_info/is_success"], row["eval_episodes_failed"]) == (0.5, 1)
    score = pipeline.evaluate(RUN, n_episode=2, video="film.mp4", n_episode_shown=2)
    assert (score["returns"], score["failed_episodes"]) == ([-20, -20], 1)
    assert len(list(imageio_ffmpeg.read_frames("film.mp4"))[1:]) == 10 + 2
    with pytest.raises(EnvError, match="Every evaluation episode failed"):
        pipeline.evaluate(RUN, env={"kwargs": {"period": 1}})


def test_a_run_with_no_score_at_all_is_saved_and_does_not_end_well():
    with pytest.raises(RunError, match=r"Every evaluation failed.*blew up"):
        train(RUN, *scored("Rickety", period=0), "+env.eval_kwargs.period=1")
    assert checkpoint(RUN)["env_step"] == 96 and not (RUN / "summary.json").exists()


def test_a_restarted_worker_plays_the_same_episodes_again_and_then_fails_them():
    Path("crashes").write_text("0")
    settings = *scored("Treacherous", "subprocess"), "env_manager.workers=1"
    with Rig(*settings) as rig:

        def played(crashes):
            Path("crashes").write_text(str(crashes))
            rig.envs.skip_ahead(episodes=0, steps=0)
            return play(rig.envs, rig.factory.source, rig.model.actor, 8, 10)

        true, once, twice = played(0), played(1), played(2)
    assert once == true and len(set(true.returns)) == 8
    assert (twice.failed, twice.returns[:4]) == (4, [0] * 4)  # all that the worker held


def test_an_envs_own_time_limit_is_not_cut_short_by_default(monkeypatch):
    monkeypatch.setattr("pipeline.evaluators.episodes._STEPS_WITHOUT_A_LIMIT", 4)
    assert train(RUN, *scored("Rickety", period=0))["final_return"] == -20
    train(Path("cut"), *scored("Rickety", period=0), "evaluator.max_episode_steps=4")
    [row] = metrics("cut", "eval_return")
    assert (row["eval_return"], row["eval_episodes_cut"]) == (-8, 2)
