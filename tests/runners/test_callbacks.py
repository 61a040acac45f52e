import json
from collections import deque
from pathlib import Path

import numpy as np
import psutil
import pytest

import pipeline
from pipeline.errors import ConfigError, EnvError, Interrupted, RunError
from tests.support.callbacks import Curriculum, StopAt
from tests.support.rig import (
    by_episodes,
    checkpoint,
    command,
    metrics,
    same_weights,
    toy,
    toy_dqn,
    train,
)

pytestmark = pytest.mark.slow

LEVELS = [*toy("Levels"), "max_env_step=256"]


def resume(run_dir, *callbacks):
    return pipeline.train([f"resume={run_dir}"], callbacks=callbacks)


def hook(name, function):
    return type("Hook", (pipeline.Callback,), {name: lambda self, *given: function(*given)})()


class Spy(pipeline.Callback):
    def __init__(self):
        self.events = []

    def on_start(self, run):
        self.events.append(("start", run.env_steps, run.dir))

    def on_update(self, run, metrics):
        self.events.append(("update", run.env_steps, metrics["env_step"]))
        metrics.clear()

    def on_evaluation(self, run, metrics):
        assert (run.dir / "checkpoints/best.pt").exists()
        self.events.append(("evaluation", metrics["env_step"], metrics["eval_return"]))

    def on_end(self, run, summary):
        self.events.append(("end", run.env_steps, summary))


@pytest.mark.parametrize("overrides", [toy("Counter"), toy_dqn("Counter")], ids=["ppo", "dqn"])
def test_the_hooks_come_in_order_and_change_nothing(overrides, tmp_path):
    spies, overrides = [Spy(), Spy()], [*overrides, "evaluator.every_env_steps=64"]
    summary = train(tmp_path / "run", *overrides, callbacks=spies)
    assert spies[0].events == spies[1].events
    assert spies[0].events == [
        ("start", 0, tmp_path / "run"),
        ("update", 32, 32),
        ("update", 64, 64),
        ("evaluation", 64, 3),
        ("update", 96, 96),
        ("evaluation", 96, 3),
        ("end", 96, summary),
    ]
    train(tmp_path / "plain", *overrides)
    assert same_weights(tmp_path / "run", tmp_path / "plain")


def test_from_the_command_line_one_logs_a_value_and_stops_the_run(tmp_path):
    callbacks = "callbacks=[{_target_:tests.support.callbacks.StopAt,steps:64}]"
    overrides = *toy("Drift"), "max_env_step=999", "runner=parallel", "hydra.run.dir=run"
    result = command(*overrides, callbacks, cwd=tmp_path)
    assert result.returncode == 0 and "Stopped by a callback after 64 steps" in result.stderr
    summary = json.loads(Path("run/summary.json").read_text())
    assert (summary["stop_reason"], summary["env_steps"]) == ("callback", 64)
    assert [row["steps_left"] for row in metrics("run", "steps_left")] == [32, 0]
    assert [row["env_step"] for row in metrics("run", "eval_return")] == [64]
    assert pipeline.train(["resume=run", "callbacks=[]", "max_env_step=96"])["env_steps"] == 96


def test_a_stop_before_the_first_update_still_gives_an_agent(tmp_path):
    summary = train(tmp_path, *toy("Counter"), callbacks=[StopAt(0), hook("on_start", stop)])
    assert (summary["env_steps"], summary["best_return"]) == (0, 3)
    assert resume(tmp_path)["env_steps"] == 96


def stop(run):
    run.stop()


SETUPS = {
    "base": LEVELS,
    "subprocess": [*LEVELS, "env_manager=subprocess"],
    "vector": [*toy("VectorLevels", "vector", mode="SameStep"), "max_env_step=256"],
    "parallel": [*LEVELS, "runner=parallel"],
    "episodes": [*by_episodes(LEVELS, 4), "max_env_step=400"],
}


@pytest.mark.parametrize("overrides", SETUPS.values(), ids=SETUPS)
def test_resume_is_exact_with_state_and_calls_into_episodes(overrides, tmp_path, capsys):
    whole, run = tmp_path / "whole", tmp_path / "run"
    train(whole, *overrides, callbacks=[Curriculum()])
    rows = metrics(whole, "level")
    assert [(row["level"], row["envs"]) for row in rows[:2]] == [(3.25, 4), (3.5, 4)]
    with pytest.raises(Interrupted):
        train(run, *overrides, callbacks=[Curriculum(interrupt_at=rows[1]["env_step"])])
    with pytest.raises(Interrupted):
        resume(run, Curriculum(interrupt_at=rows[3]["env_step"]))
    resume(run, Curriculum())
    assert same_weights(whole, run) and metrics(whole) == metrics(run)
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.parametrize("manager", ["base", "subprocess"])
def test_envs_that_replace_crashed_ones_get_the_earlier_calls(manager, tmp_path):
    def crash(run, _):
        if run.env_steps == 64:
            Path("crash").touch()

    overrides = *toy("Levels", manager), *["env_manager.workers=1"] * (manager == "subprocess")
    try:
        train(tmp_path / "run", *overrides, callbacks=[Curriculum(), hook("on_update", crash)])
    except EnvError:
        assert manager == "base"  # it has no worker to restart
        resume(tmp_path / "run", Curriculum())
    assert not Path("crash").exists()
    assert [row["level"] for row in metrics(tmp_path / "run", "level")][:3] == [3.25, 3.5, 3.75]


def test_the_calls_outlive_a_collector_process_that_is_killed(tmp_path):
    others = set(psutil.Process().children())

    def kill(run, _):
        if run.env_steps == 64:
            for child in set(psutil.Process().children()) - others:
                child.kill()

    callbacks = Curriculum(), hook("on_update", kill)
    with pytest.raises(RunError, match="collector process"):
        train(tmp_path, *LEVELS, "runner=parallel", callbacks=callbacks)
    assert checkpoint(tmp_path)["training"]["collectors"] is None
    resume(tmp_path, Curriculum())
    assert [row["level"] for row in metrics(tmp_path, "level")][:3] == [3.25, 3.5, 3.75]


def test_an_exception_saves_the_run_and_shows_the_users_traceback(tmp_path):
    node = "{_target_:tests.support.callbacks.Curriculum,fail_at:96}"
    result = command(*LEVELS, f"callbacks=[{node}]", "hydra.run.dir=run", cwd=tmp_path)
    assert result.returncode == 1 and "Saved at step 96" in result.stderr
    for text in (result.stderr, Path("run/error.txt").read_text()):
        assert 'support/callbacks.py", line' in text and "the callback's own words" in text
    resume("run")
    train(tmp_path / "whole", *LEVELS, callbacks=[Curriculum()])
    assert same_weights("run", "whole") and metrics("run") == metrics("whole")


@pytest.mark.parametrize(
    ("name", "step"), [("on_start", 0), ("on_update", 32), ("on_evaluation", 96), ("on_end", 96)]
)
def test_a_program_gets_its_own_exception_back_from_any_hook(name, step, tmp_path):
    with pytest.raises(ZeroDivisionError):
        train(tmp_path / "run", *toy("Drift"), callbacks=[hook(name, lambda *_: 1 / 0)])
    assert checkpoint(tmp_path / "run")["env_step"] == step
    resume(tmp_path / "run")
    train(tmp_path / "whole", *toy("Drift"))
    assert same_weights(tmp_path / "run", tmp_path / "whole")


@pytest.mark.parametrize(
    "callback",
    [Curriculum(), hook("on_update", lambda run, _: run.call_envs("raise_level", np.ones(1)))],
    ids=["with state", "calling the envs"],
)
def test_a_callback_that_matters_is_left_out_of_a_resume_only_on_purpose(callback, tmp_path):
    train(tmp_path, *LEVELS, "max_env_step=64", callbacks=[callback])
    longer = [f"resume={tmp_path}", "max_env_step=96"]
    with pytest.raises(ConfigError, match=rf"callback {type(callback).__name__}.*callbacks=\[\]"):
        pipeline.train(longer)
    assert pipeline.train([*longer, "callbacks=[]"])["env_steps"] == 96
    assert pipeline.train([f"resume={tmp_path}", "max_env_step=128"])["env_steps"] == 128


def test_a_state_that_no_checkpoint_can_hold_is_refused_before_training(tmp_path):
    with pytest.raises(RunError, match=r"deque at Hook\.state_dict\(\)/recent"):
        train(tmp_path, *toy("Drift"), callbacks=[hook("state_dict", lambda: {"recent": deque()})])
    assert metrics(tmp_path) == []


@pytest.mark.parametrize(
    ("overrides", "action", "message"),
    [
        (toy("Drift"), lambda run: run.call_envs("nothing"), "no method or attribute 'nothing'"),
        (toy("Levels", "subprocess"), lambda run: run.call_envs("raise_level", 1), r"envs\.py"),
        (["env=hopper"], lambda run: run.call_envs("reset"), "env_manager=subprocess"),
        (toy("Drift"), lambda run: run.log({"note": "text"}), "'note' is 'text'"),
    ],
)
def test_a_misuse_of_the_run_is_named(overrides, action, message, tmp_path):
    with pytest.raises(pipeline.PacelineError, match=message):
        train(tmp_path, *overrides, callbacks=[hook("on_start", action)])


@pytest.mark.parametrize(
    ("override", "callbacks", "message"),
    [
        ("seed=0", [Spy], "must be an instance"),
        ("seed=0", [print], "must be an instance"),
        ("seed=0", Spy(), "as a list"),
        ("callbacks=[{_target_:nowhere.Thing}]", [], r"callbacks\[0\]: cannot import"),
        ("callbacks=[{_target_:tests.support.callbacks.StopAt}]", [], "argument: 'steps'"),
        ("callbacks=[my.Callback]", [], r"callbacks\[0\] must be a mapping"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_folder(override, callbacks, message, tmp_path):
    with pytest.raises(ConfigError, match=message):
        train(tmp_path / "run", *toy("Drift"), override, callbacks=callbacks)
    assert not list(tmp_path.iterdir())
