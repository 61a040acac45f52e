"""`evaluator.agent`."""

from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.errors import ConfigError
from pipeline.evaluators.evaluator import Evaluator
from pipeline.evaluators.metric import Metric
from tests.support.rig import checkpoint, interrupted, metrics, resume, toy, toy_dqn, train

RUN = Path("run")
OFTEN = "evaluator.every_env_steps=32"
RATCHET = *toy("Ratchet", module="scored_envs"), OFTEN


def test_a_stuck_greedy_agent_gives_way_to_the_sampling_one_everywhere(capsys):
    summary = train(RUN, *RATCHET, "env.stop_value=-12")
    assert (summary["stop_reason"], summary["confirmed_agent"]) == ("stop_value", "sampled")
    assert summary["best_return"] == pytest.approx(-5, abs=1)  # one step, and two waits of two
    assert capsys.readouterr().err.count("sampled actions") == 3  # when noticed, final and best
    assert metrics(RUN, "eval_sampled")[0]["greedy_return"] == -30
    assert pipeline.evaluate(RUN)["agent"] == "sampled"
    assert pipeline.evaluate(RUN, agent="greedy")["mean_return"] == -30
    blank = np.zeros((64, 1))
    for name in ("best", "last"):
        agent = pipeline.load_agent(RUN, name)
        assert [len(set(agent.act(blank, sample=how))) for how in (None, False)] == [2, 1]


@pytest.mark.parametrize(("agent", "success"), [("auto", 1), ("sampled", 1), ("greedy", 0)])
def test_a_metric_follows_the_agent_that_is_asked_for(agent, success):
    settings = f"evaluator.agent={agent}", "evaluator.metric=is_success", "evaluator.n_episode=1"
    assert train(RUN, *RATCHET, *settings)["final_metric"] == success
    assert pipeline.load_agent(RUN).samples is bool(success)


def test_the_choice_is_the_same_after_a_resume_and_in_a_worker():
    train(RUN, *RATCHET)
    interrupted(Path("stopped"), 2, *RATCHET, "evaluator.workers=1")
    resume("stopped", "evaluator.workers=0")
    assert metrics("stopped", "eval_sampled") == metrics(RUN, "eval_sampled") != []
    assert checkpoint("stopped", "best")["env_step"] == checkpoint(RUN, "best")["env_step"]


def test_an_ordinary_run_plays_no_sampled_episode(monkeypatch):
    ways, go_to = [], Evaluator._go_to
    monkeypatch.setattr(Evaluator, "_go_to", lambda *given: ways.append(given[2]) or go_to(*given))
    assert "final_agent" not in train(RUN, *toy("Counter"), OFTEN)
    assert ways == [False] * 3


def test_training_returns_on_another_scale_do_not_hide_the_gap():
    assert (
        train(RUN, *RATCHET, "+env.kwargs.cost=100", "+env.eval_kwargs.cost=1")["best_return"] > -9
    )


@pytest.mark.parametrize(
    ("greedy", "sampled", "is_clear"),
    [
        ([10] * 5, [13] * 5, True),
        ([10] * 5, [12] * 5, False),  # sure, but small
        ([10] * 5, [0, 0, 10, 30, 60], False),  # large, but it may be luck
        ([10], [14, 16, 20, 24, 26], False),  # and so may one greedy episode be
        ([10] * 5, [14, 16, 20, 24, 26], True),
    ],
)
def test_a_gap_must_be_both_sure_and_large(greedy, sampled, is_clear):
    assert Metric.of(greedy).is_clearly_below(Metric.of(sampled)) is is_clear


def test_dqn_is_scored_greedily_and_cannot_be_sampled():
    dqn = toy_dqn("Ratchet", module="scored_envs")
    assert train(RUN, *dqn)["final_return"] == -30
    with pytest.raises(ConfigError, match=r"cannot be sampled. Use evaluator.agent=greedy"):
        train(Path("sampled"), *dqn, "evaluator.agent=sampled")
