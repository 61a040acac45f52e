"""Whole runs with several agents, and the commands around them."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces

import pipeline
from pipeline.config.trust import UntrustedError, require_trusted
from pipeline.errors import ConfigError, EnvError, Interrupted
from tests.support.commands import call
from tests.support.games import NUMBER, Goals, Roles, Tug, game, number
from tests.support.rig import (
    checkpoint,
    command,
    metrics,
    resume,
    same_weights,
    train,
)

pytestmark = pytest.mark.slow

TICTACTOE = "pettingzoo.classic.tictactoe_v3"
LEARN = ["collector.n_sample=128", "learner.epoch_per_collect=4", "learner.learning_rate=1e-2"]
OFTEN = ["max_env_step=168", "evaluator.every_env_steps=56", "env.agents.pool_size=2"]
MASKS = {"twin_0": [1, 1, 0], "twin_1": [1, 1, 0], "odd": [1, 1, 1, 0]}


def options(name):
    return [line for line in game(name) if not line.startswith(("env=", "env.id", "+env"))]


@pytest.fixture(scope="module")
def roles(tmp_path_factory):
    run = tmp_path_factory.mktemp("roles") / "run"
    train(run, *game("Roles"), *LEARN, "max_env_step=1280", "env.info_keys=[index]")
    return run


def test_agents_that_share_an_actor_learn_their_own_roles(roles):
    assert pipeline.evaluate(roles)["mean_return"] == 5
    assert 1.5 < pipeline.evaluate(roles, agent="random")["mean_return"] < 3.5
    assert metrics(roles, "eval_return")[-1]["eval_info/index"] == 1
    agent = pipeline.load_agent(roles)
    obs = {"twin_0": number(1), "twin_1": number(1), "odd": 5}
    assert agent.act(obs, MASKS) == {"twin_0": 1, "twin_1": 0, "odd": 0}
    assert agent.act({"twin_1": number(0)}, MASKS) == {"twin_1": 1}
    assert agent.act({"odd": np.array([5, 6])}, {"odd": np.ones((2, 4))})["odd"].tolist() == [0, 1]


def test_a_loaded_agent_explains_a_wrong_call(roles):
    agent = pipeline.load_agent(roles)
    with pytest.raises(EnvError, match="Did you mean 'twin_1'"):
        agent.act({"twin1": number(0)})
    with pytest.raises(EnvError, match="trained with a mask"):
        agent.act({"odd": 5})
    with pytest.raises(ConfigError, match="central_critic=false"):
        agent.value({"odd": 5})


def test_each_group_is_exported_with_its_own_observation(roles):
    onnxruntime = pytest.importorskip("onnxruntime")
    pipeline.export(roles, "team.onnx")
    feed = {
        "observation/observation": np.ones((2, 1), np.float32),
        "observation/agent_id": np.arange(2),
        "action_mask": np.ones((2, 3), bool),
    }
    assert onnxruntime.InferenceSession("team_twin.onnx").run(None, feed)[0].tolist() == [1, 0]
    ports = onnxruntime.InferenceSession("team_odd.onnx").get_inputs()
    assert [port.name for port in ports] == ["observation/observation", "action_mask"]


def test_video_compare_and_init_from(roles):
    pipeline.evaluate(roles, video="roles.gif", n_episode=1)
    assert Path("roles.gif").read_bytes().startswith(b"GIF")
    assert (
        pipeline.train([f"init_from={roles}", "max_env_step=1", "hydra.run.dir=next"])[
            "final_return"
        ]
        == 5
    )
    call("compare", f"runs=[{roles},next]", "out=report.html")
    assert "tests.support.games" in Path("report.html").read_text()


def test_self_play_is_scored_against_fixed_opponents(tmp_path, capsys):
    overrides = ["max_env_step=1280", "evaluator.every_env_steps=256", "evaluator.n_episode=40"]
    summary = train(tmp_path / "run", *game("Tug"), *LEARN, *overrides, "evaluator.env_num=20")
    assert "agent_0, agent_2 against agent_1, agent_3" in capsys.readouterr().err
    assert summary["best_return"] > 0.8
    rows = metrics(tmp_path / "run", "eval_rating")
    assert (
        rows[0]["eval_rating"] == (rows[0]["eval_return"] + rows[0]["eval_return_against_past"]) / 2
    )
    best = max(rows, key=lambda row: row["eval_rating"])
    assert checkpoint(tmp_path / "run", "best")["env_step"] == best["env_step"]
    score = pipeline.evaluate(tmp_path / "run")
    assert score["opponent"] == "random" and score["mean_return"] > 0.8
    assert len(score["returns"]) == 20


@pytest.mark.parametrize("loss", [-1, 0])
def test_a_run_stops_once_if_its_teammates_turn_out_to_be_opponents(loss, tmp_path, capsys):
    class LearnToScore(pipeline.Callback):
        def on_update(self, run, row):
            run.call_envs("set_chance", 0.5)

    overrides = [*game("Goals", loss=loss), "collector.n_sample=128", "max_env_step=384"]
    with pytest.raises(ConfigError, match=r"teams=\[\[red_0,red_1\],\[blue_0,blue_1\]\]"):
        train(tmp_path / "run", *overrides, "evaluator=none", callbacks=[LearnToScore()])
    assert "are a guess" in capsys.readouterr().err
    assert checkpoint(tmp_path / "run")["env_step"] == 256
    assert resume(tmp_path / "run", "callbacks=[]")["env_steps"] == 384


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("env.agents.central_critic=false", "env.agents.central_critic=true"),
        ("env.agents.groups=[[twin_0],[twin_1],[odd]]", "env.agents.groups=.*twin_0"),
    ],
)
def test_init_from_names_the_setting_that_differs(roles, override, message):
    with pytest.raises(ConfigError, match=f"trained with {message}"):
        pipeline.train([f"init_from={roles}", override])


def test_init_from_takes_keys_that_mean_the_same(roles):
    lines = [f"init_from={roles}", "model.actor_keys=[observation]", "max_env_step=1"]
    assert pipeline.train(lines)["final_return"] == 5


def test_a_value_needs_only_the_critics_keys():
    class Keyed(Tug):
        def observation_space(self, agent):
            return spaces.Dict(seen=NUMBER, secret=NUMBER)

        def reset(self, seed=None, options=None):
            super().reset()
            return {name: {"seen": number(0), "secret": number(1)} for name in self.agents}, {}

    keys = ["model.actor_keys=[seen]", "model.critic_keys=[secret]"]
    lines = [*options("Tug"), *keys, "env.agents.central_critic=false", "hydra.run.dir=run"]
    pipeline.train(lines, env=Keyed)
    agent = pipeline.load_agent("run")
    assert agent.act({"agent_2": {"seen": number(0)}})["agent_2"].shape == (1,)
    assert agent.value({"agent_2": {"secret": np.ones((3, 1))}})["agent_2"].shape == (3,)


def test_random_play_needs_no_run():
    assert pipeline.evaluate(None, env=Tug, agent="random")["opponent"] == "random"
    changes = {"id": "tests.support.games", "kwargs": {"game": "Tug"}}
    assert pipeline.evaluate(None, env=changes, agent="random")["opponent"] == "random"


def test_a_video_needs_no_render_mode_argument():
    class Quick(Goals):
        def __init__(self):
            super().__init__(chance=0.5)

    pipeline.evaluate(None, env=Quick, agent="random", video="goals.gif", n_episode=1)
    assert Path("goals.gif").read_bytes().startswith(b"GIF")


def test_a_function_must_make_a_new_env():
    only = Tug()
    with pytest.raises(ConfigError, match="a new env each time"):
        pipeline.train(options("Tug"), env=lambda: only)


class CtrlC(pipeline.Callback):
    def on_update(self, run, row):
        if run.env_steps == 112:
            signal.raise_signal(signal.SIGINT)


CASES = {
    "self-play": pytest.param([*game(TICTACTOE), "model=recurrent"], marks=pytest.mark.slow),
    "agents that leave": [*game("Shifts"), "policy=a2c"],
    "subprocess": pytest.param([*game("Roles", "subprocess", length=9)], marks=pytest.mark.slow),
    "parallel": pytest.param(
        [*game(TICTACTOE), "runner=parallel", "evaluator.workers=1", "evaluator.lag_updates=2"],
        marks=pytest.mark.slow,
    ),
}


@pytest.mark.parametrize("overrides", CASES.values(), ids=CASES)
def test_a_resume_is_exact(overrides, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PACELINE_CORES", "1")
    whole = tmp_path / "whole"
    run = tmp_path / "run"
    train(whole, *overrides, *OFTEN)
    with pytest.raises(Interrupted):
        train(run, *overrides, *OFTEN, callbacks=[CtrlC()])
    resume(run)
    assert same_weights(whole, run) and same_weights(whole, run, "best")
    assert metrics(whole) == metrics(run)
    assert "Warning" not in capsys.readouterr().err


def test_workers_change_nothing_and_a_dead_one_is_restarted(tmp_path, capsys):
    overrides = [*game("Roles", "subprocess", crash_file=tmp_path / "crash"), "evaluator=none"]
    train(tmp_path / "base", *game("Roles"), "evaluator=none")

    class Sabotage(pipeline.Callback):
        def on_update(self, run, row):
            if run.env_steps == 56:
                (tmp_path / "crash").touch()

    train(tmp_path / "run", *overrides, "env_manager.workers=2", callbacks=[Sabotage()])
    assert "Restarting a worker" in capsys.readouterr().err
    base, run = (metrics(tmp_path / name) for name in ("base", "run"))
    assert base[:2] == run[:2]
    assert run[2]["env_step"] == 82


def test_two_ranks(tmp_path):
    words = ["--nproc-per-node=2", "-m", "entry.onpolicy", "runner=distributed", *game(TICTACTOE)]
    result = command(*words, "hydra.run.dir=run", module="entry.torchrun", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert json.loads(Path("run/summary.json").read_text())["env_steps"] == 84
    assert checkpoint("run")["model"]["pool.size"] == 4


def test_a_function_needs_no_option_and_callbacks_reach_the_env():
    class Raise(pipeline.Callback):
        def on_update(self, run, row):
            if run.env_steps == 28:
                assert run.call_envs("set_pay", 10.0) == [10.0] * 4

    def start(name, steps):
        lines = [*options("Roles"), "learner.lr_schedule=constant", f"max_env_step={steps}"]
        pipeline.train([*lines, f"hydra.run.dir={name}"], env=lambda: Roles(), callbacks=[Raise()])

    start("whole", 112)
    assert metrics("whole", "train_return")[-1]["train_return"] > 10
    start("run", 56)
    pipeline.train({"resume": "run", "max_env_step": 112}, env=lambda: Roles(), callbacks=[Raise()])
    assert same_weights("whole", "run")
    assert pipeline.evaluate("run", env=lambda: Roles(), video="roles.gif")["lengths"] == [5] * 20
    with pytest.raises(ConfigError, match="does not fit"):
        pipeline.evaluate("run", env=Tug)


def test_a_class_will_do_and_a_local_critic_gives_values():
    lines = [*options("Tug"), "env.agents.central_critic=false", "hydra.run.dir=run"]
    pipeline.train(lines, env=Tug)
    values = pipeline.load_agent("run").value({"agent_1": number(0)})
    assert list(values) == ["agent_1"] and torch.tensor(values["agent_1"]).isfinite()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        *(
            (f"policy={name}", "cannot train several agents")
            for name in ("dqn", "sac", "td3", "pg")
        ),
        ("reward_model=rnd", "does not work with several agents"),
        ("collector=episode", "Use collector=sample"),
        ("env_manager=vector", "subprocess or base"),
        ("evaluator.metric=is_success", "cannot score teams"),
        ("env.id=json", "no function parallel_env"),
    ],
)
def test_what_cannot_work_is_refused(override, message):
    with pytest.raises(ConfigError, match=message):
        pipeline.train(["env=pettingzoo", f"env.id={TICTACTOE}", "env_manager=base", override])


def test_a_strangers_run_may_name_only_a_stock_module(tmp_path):
    require_trusted({"env": {"id": "mpe2.simple_spread_v3", "agents": {}}}, tmp_path / "run")
    with pytest.raises(UntrustedError, match="would import 'chores'"):
        require_trusted({"env": {"id": "chores", "agents": {}}}, tmp_path / "run")
