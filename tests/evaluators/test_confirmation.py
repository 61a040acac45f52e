import contextlib
from math import nan

import pytest

from pipeline.evaluators.episodes import Episode, Episodes
from pipeline.evaluators.evaluator import Evaluator
from pipeline.evaluators.snapshot import Snapshot
from tests.support.rig import Rig, checkpoint, interrupted, metrics, resume, toy, train

EVERY_UPDATE = "evaluator.every_env_steps=32"


@contextlib.contextmanager
def scoring(*overrides):
    with Rig(*overrides) as rig, contextlib.closing(Evaluator(rig.config, rig.eval_factory)) as it:
        yield lambda env_step=0: it.score(Snapshot(rig.model.snapshot(), env_step))


def scripted(monkeypatch, *values, key=None):
    """Each episode that is played gets the next of these: as its return, or in its info."""
    queue = list(values)

    def play(self, count):
        taken = [queue.pop(0) for _ in range(count)]
        return Episodes([Episode(0, 1, {key: x}) if key else Episode(x, 1, {}) for x in taken])

    monkeypatch.setattr(Evaluator, "_play", play)
    return queue


def test_a_lucky_evaluation_does_not_end_a_run(tmp_path):
    """The agent's true mean is 0, but the evaluator's two episodes are well above that."""
    for seed in range(99):
        with scoring(*toy("Lottery"), f"seed={seed}") as score:
            if score().episodes.mean_return > 0.8:
                break
    lucky = *toy("Lottery"), f"seed={seed}", "env.stop_value=0.8", EVERY_UPDATE
    summary = train(tmp_path / "careful", *lucky)
    assert summary["stop_reason"] == "max_env_step" and "confirmed_return" not in summary
    fresh = [row["fresh_return"] for row in metrics(tmp_path / "careful", "eval_return")]
    assert len(set(fresh)) == 3 and summary["best_return"] == max(fresh)
    summary = train(tmp_path / "trusting", *lucky, "evaluator.n_episode_confirm=0")
    assert (summary["stop_reason"], summary["env_steps"]) == ("stop_value", 32)


@pytest.mark.parametrize("workers", [0, 1])
def test_the_confirmed_figure_is_the_one_reported(tmp_path, workers):
    settings = "env.stop_value=-3", f"evaluator.workers={workers}", "evaluator.lag_updates=1"
    summary = train(tmp_path, *toy("Lottery"), *settings, EVERY_UPDATE)
    rows = metrics(tmp_path, "eval_return")
    row = max(rows, key=lambda row: row["fresh_return"])
    assert summary["stop_reason"] == "stop_value" and row["fresh_episodes"] == 40
    assert summary["confirmed_return"] == summary["best_return"] == row["fresh_return"]
    assert (
        checkpoint(tmp_path, "best")["result"]["mean_return"]
        == row["fresh_return"]
        != row["eval_return"]
    )


def test_fresh_episodes_are_new_and_leave_the_usual_ones_alone():
    with scoring(*toy("Lottery"), "env.stop_value=-3") as score:
        first, later, again = score(32), score(64), score(32)
    assert first == again and first.episodes == later.episodes
    assert len({*first.episodes.returns, *first.fresh.returns, *later.fresh.returns}) == 2 + 40 + 40


@pytest.mark.parametrize(
    ("fresh", "played", "confirmed"),
    [
        ([10] * 10, 10, True),
        ([9] * 10, 5, False),  # hopeless after one round
        ([0, 22] * 5, 10, False),  # a mean of 11, but a standard error of 3.7
        ([10, 12] * 5, 10, True),  # and here of 0.33
    ],
)
def test_a_pass_clears_the_goal_by_a_standard_error(monkeypatch, fresh, played, confirmed):
    scripted(monkeypatch, 10, 10, *fresh)
    with scoring(*toy("Counter"), "env.stop_value=10", "evaluator.n_episode_confirm=10") as score:
        result = score()
    assert (len(result.fresh.returns), result.confirmed) == (played, confirmed)


def test_a_confirmed_agent_replaces_a_higher_score_that_was_not(tmp_path, monkeypatch):
    scripted(monkeypatch, *[50, 50, 0, 60], *[10, 10, 11, 11])
    settings = "env.stop_value=10", "evaluator.n_episode_confirm=2", EVERY_UPDATE
    summary = train(tmp_path, *toy("Counter"), *settings)
    assert (summary["env_steps"], summary["best_return"]) == (64, 11)
    assert checkpoint(tmp_path, "best")["env_step"] == 64


def test_a_solved_run_stays_solved_until_its_goal_is_raised(tmp_path):
    settings = *toy("Counter"), "env.stop_value=3", EVERY_UPDATE, "evaluator.every_env_steps=64"
    interrupted(tmp_path, 1, *settings)
    for _ in range(2):
        summary = resume(tmp_path)
        assert (summary["stop_reason"], summary["env_steps"]) == ("stop_value", 64)
    summary = resume(tmp_path, "env.stop_value=4")
    assert summary["stop_reason"] == "max_env_step" and "confirmed_return" not in summary


def test_a_goal_that_is_missed_by_a_rounding_error_is_reached(monkeypatch):
    scripted(monkeypatch, *[1 - 1e-16] * 4)
    with scoring(*toy("Counter"), "env.stop_value=1", "evaluator.n_episode_confirm=2") as score:
        assert score().confirmed


RARE = "evaluator.metric=quality", "env.stop_value=1", "evaluator.n_episode_confirm=10"


@pytest.mark.parametrize(
    ("fresh", "metric", "confirmed"),
    [
        ([3] * 9 + [nan], 2.7, True),
        ([3, nan, nan, nan, nan] * 2, 0.6, False),
        ([nan] * 5, None, False),
    ],
)
def test_fresh_episodes_without_the_metric_count_against_it(monkeypatch, fresh, metric, confirmed):
    scripted(monkeypatch, 2, 2, *fresh, key="quality")
    with scoring(*toy("Counter"), *RARE) as score:
        result = score()
    assert (result.metric.mean, result.confirmed) == (pytest.approx(metric), confirmed)


def test_a_later_evaluation_without_the_metric_does_not_end_the_run(tmp_path, monkeypatch):
    scripted(monkeypatch, 0.25, 0.25, nan, nan, 0.5, 0.5, key="quality")
    settings = EVERY_UPDATE, "evaluator.agent=greedy"
    assert train(tmp_path, *toy("Counter"), *RARE, *settings)["best_metric"] == 0.5
    [row] = metrics(tmp_path, "eval_episodes_with/quality")
    assert (row["env_step"], row["eval_episodes_with/quality"]) == (64, 0)
