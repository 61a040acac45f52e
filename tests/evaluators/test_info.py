"""Values of `info` in the metrics, and as what the best agent is chosen by."""

import json
from pathlib import Path

import pytest

import pipeline
from pipeline.errors import ConfigError, EnvError
from pipeline.evaluators.episodes import Episode, Episodes
from pipeline.evaluators.evaluator import Evaluator
from tests.support.rig import checkpoint, command, interrupted, metrics, odd, resume, train

RUN = Path("run")
KEYS = "env.info_keys=[asked]", "env.info_sum_keys=[fee]"
LEARNS = "learner.learning_rate=0.02", "max_env_step=640", "evaluator.every_env_steps=32"


@pytest.mark.slow
@pytest.mark.parametrize(
    "env",
    [
        odd("Graded"),
        [*odd("Graded", "subprocess"), "runner=parallel", "evaluator.workers=1"],
        *(
            odd("VectorGraded", "vector", mode=mode)
            for mode in ("NextStep", "SameStep", "Disabled")
        ),
    ],
)
def test_last_values_sums_and_the_rate_of_success_are_logged(env):
    returns = "policy.discount_ramp_env_steps=null", "policy.gae_lambda=0.95"
    train(RUN, *env, *KEYS, *LEARNS, *returns, "evaluator.every_env_steps=null")
    for prefix in ("train", "eval"):
        rows = metrics(RUN, f"{prefix}_return")
        assert {(row[f"{prefix}_info/asked"], row[f"{prefix}_info/fee"]) for row in rows} == {
            (4, 2)
        }
    rates = [row["train_info/is_success"] for row in metrics(RUN, "train_info/is_success")]
    assert min(rates) < 0.5 < rates[-1]  # an episode that reports nothing has failed
    assert rows[-1]["eval_info/is_success"] == 1


def test_a_sum_carries_on_across_a_resume():
    interrupted(RUN, 1, *odd("Graded"), *KEYS, "collector.n_sample=12")
    resume(RUN)
    assert {row["train_info/fee"] for row in metrics(RUN, "train_return")} == {2}


def test_the_best_agent_goes_by_the_metric_and_then_by_the_return(monkeypatch):
    scores = iter([(9, 0.5), (1, 0.75), (2, 0.75), (8, 0.25)])

    def play(self, count):
        value, success = next(scores)
        return Episodes([Episode(value, 1, {"is_success": success})] * count)

    monkeypatch.setattr(Evaluator, "_play", play)
    often = "evaluator.every_env_steps=32", "max_env_step=128", "evaluator.agent=greedy"
    summary = train(RUN, *odd("Graded"), *often, "evaluator.metric=is_success")
    assert (summary["best_metric"], summary["best_return"], summary["final_metric"]) == (
        0.75,
        2,
        0.25,
    )
    assert checkpoint(RUN, "best")["env_step"] == 96


def test_the_stop_value_goes_by_the_metric():
    summary = train(RUN, *odd("Graded"), *LEARNS, "evaluator.metric=is_success", "env.stop_value=1")
    assert (summary["stop_reason"], summary["confirmed_metric"]) == ("stop_value", 1)
    assert pipeline.evaluate(RUN)["info"] == {"is_success": 1}


def test_keys_that_the_env_lacks_or_that_hold_no_number_are_named(capsys):
    train(RUN, *odd("Graded"), "env.info_keys=[askd]")
    assert "No evaluation episode had 'askd'" in capsys.readouterr().err
    with pytest.raises(ConfigError, match=r"evaluator.metric: .*'askd'"):
        train(Path("second"), *odd("Graded"), "evaluator.metric=askd")
    with pytest.raises(EnvError, match=r"info\['note'\] must be one number"):
        train(Path("third"), *odd("Graded"), "env.info_keys=[note]")


@pytest.mark.slow
def test_a_search_maximises_the_metric_and_compare_shows_it():
    search = "-m", "hydra/sweeper=optuna", "hydra.sweeper.n_trials=1", "hydra.sweep.dir=sweep"
    space = "seed=[0]", "policy.gae_lambda=interval(0.8,1.0)", "evaluator.metric=fee"
    done = command(*search, *odd("Graded"), *space, "env.info_sum_keys=[fee]", cwd=".")
    assert "Best mean final fee 2," in done.stdout
    assert json.loads(Path("sweep/0/seed_0/summary.json").read_text())["final_metric"] == 2
    header, row = command("runs=sweep", module="entry.compare", cwd=".").stdout.splitlines()[1:3]
    assert row[header.index("fee") :].split()[0] == "2"
    assert "fee in evaluation episodes" in Path("compare.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("fragile", "workers"), [("nan", 0), ("nan", 1), ("dies", 1)])
def test_an_evaluation_that_fails_is_recorded_and_the_run_goes_on(fragile, workers):
    class Storm(pipeline.Callback):
        def on_update(self, run, metrics):
            if run.env_steps == 32:
                Path("storm").touch()
            elif run.env_steps == 96:  # the first score has come in by now
                Path("storm").unlink()

    overrides = f"+env.eval_kwargs.fragile={fragile}", f"evaluator.workers={workers}"
    overrides += "evaluator.every_env_steps=32", "evaluator.lag_updates=1", "max_env_step=160"
    summary = train(RUN, *odd("Fragile"), *overrides, callbacks=[Storm()])
    assert metrics(RUN, "eval_failed")[0] == {"env_step": 32, "eval_failed": 1}
    assert summary["final_return"] == metrics(RUN, "eval_return")[-1]["eval_return"]
