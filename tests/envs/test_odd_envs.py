"""Where an env is a little outside what we assume, the data is right or the user is told."""

import random
from pathlib import Path

import numpy as np
import psutil
import pytest
from gymnasium import spaces

import pipeline
from pipeline.errors import EnvCrashError, EnvError
from pipeline.spaces.actions import ActionCodec
from pipeline.spaces.layout import Layout
from tests.support.rig import (
    Rig,
    checkpoint,
    interrupted,
    metrics,
    odd,
    resume,
    same_weights,
    start,
    train,
    wait_for,
)

RUN = Path("run")
VECTOR_MODES = ["NextStep", "SameStep", "Disabled"]


@pytest.mark.parametrize(
    "env",
    [
        odd("Cheatable"),
        odd("Cheatable", "subprocess"),
        *(odd("VectorCheatable", "vector", mode=mode) for mode in VECTOR_MODES),
    ],
)
def test_a_mask_in_info_is_obeyed(env):
    assert train(RUN, *env)["final_return"] == 4
    assert {row["train_return"] for row in metrics(RUN, "train_return")} == {4}


def test_an_agent_trained_with_a_mask_in_info_must_be_given_it():
    train(RUN, *odd("Cheatable"))
    agent, obs = pipeline.load_agent(RUN), np.float32([1, 0])
    assert [agent.act(obs, np.eye(3)[i]) for i in range(3)] == [0, 1, 2]
    assert agent.act(obs, None) in range(3)
    with pytest.raises(EnvError, match="pass action_mask=info"):
        agent.act(obs)


@pytest.mark.parametrize("env", [odd("Cheatable"), odd("Cheatable", mask="[1,1]")])
def test_a_mask_in_info_can_be_turned_off(env):
    train(RUN, *env, "env.use_info_mask=false")
    assert max(row["train_return"] for row in metrics(RUN, "train_return")) > 4


def test_a_mask_that_is_meant_to_be_added_to_logits_is_refused():
    with pytest.raises(EnvError, match="action_mask holds -inf"):
        Rig(*odd("Cheatable", mask="[0,0,-inf]"))


@pytest.mark.parametrize(
    ("low", "high", "dtype", "expected"),
    [
        (0, np.inf, np.int64, [0, 0, 3]),
        (-np.inf, np.inf, np.int32, [-2, 0, 3]),
        (5, np.iinfo(np.uint32).max, np.uint32, [5, 5, 8]),
        (0, 254, np.uint8, [0, 127, 254]),
    ],
)
def test_an_integer_box_without_a_bound_is_not_rescaled(low, high, dtype, expected):
    codec = ActionCodec(spaces.Box(low, high, (1,), dtype))
    assert codec.for_batch(np.float32([[-2], [0], [3]])).ravel().tolist() == expected


@pytest.mark.slow
def test_global_generators_give_the_same_run_under_any_manager_and_across_a_resume():
    before = random.getstate(), np.random.get_state()[1].tolist()
    train(Path("base"), *odd("GlobalDice"))
    assert before == (random.getstate(), np.random.get_state()[1].tolist())
    overrides = *odd("GlobalDice", "subprocess"), "env_manager.workers=2"
    interrupted(RUN, 1, *overrides, "collector.stagger_episodes=true")
    resume(RUN)
    assert same_weights("base", RUN)
    with Rig(*odd("GlobalDice")) as rig:
        assert len(np.unique(rig.envs.reset()["observation"])) == 8


@pytest.mark.parametrize(("every", "tracks"), [("true", [0, 0, 0]), ("false", [0.5, 2.5, 4.5])])
def test_only_the_first_reset_need_be_seeded(every, tracks):
    train(RUN, *odd("Playlist"), f"env.seed_every_reset={every}", "env.info_keys=[track]")
    assert [row["train_info/track"] for row in metrics(RUN, "train_return")] == tracks


@pytest.mark.parametrize("manager", ["base", "subprocess"])
def test_an_env_of_which_one_copy_can_exist_trains_without_an_evaluator(manager):
    overrides = [line for line in odd("Licensed", manager) if not line.startswith("evaluator")]
    summary = train(RUN, *overrides, "collector.env_num=1", "evaluator=none")
    assert summary["final_return"] is None and 1 < summary["train_return"] < 3.5
    assert not metrics(RUN, "eval_return")
    assert pipeline.load_agent(RUN).act(np.float32([1, 0])) in (0, 1)


def test_a_reward_may_be_a_tensor():
    train(Path("plain"), *odd("Quiz"))
    train(RUN, *odd("Mishap", kind="tensor"))
    assert same_weights("plain", RUN)


def test_a_sensor_glitch_is_named_and_left_out_of_the_statistics(capsys):
    train(RUN, *odd("Mishap", kind="glitch", at=1), "collector.n_sample=64")
    assert "observation[1] was -3e+07" in capsys.readouterr().err
    assert checkpoint(RUN)["model"]["actor.normaliser.fields.0.scale"].tolist() == pytest.approx(
        [2, 2], abs=0.1
    )


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (odd("Mishap", kind="jackpot", at=2), "A reward of 1e+08 dwarfs the others"),
        (odd("Mishap", kind="close"), "raised OSError('the port is stuck') as it closed"),
        (
            odd("Briefed", extra="false"),
            "observation['mission'] is text, which the agent does not see",
        ),
    ],
)
def test_the_run_goes_on_with_one_warning(env, message, capsys):
    assert train(RUN, *env)["env_steps"] == 96
    assert capsys.readouterr().err.count(message) == 1


def test_a_value_that_a_cast_would_spoil_is_refused():
    image = Layout(spaces.Box(0, 255, (8, 8), np.uint8), spaces.Discrete(2))
    with pytest.raises(EnvError, match="holds 300, which does not fit its uint8"):
        image.read(np.full((8, 8), 300))


def test_an_entry_point_may_make_another_env_in_a_worker_and_a_wrapper_may_count():
    assert train(RUN, *odd("Inner", "subprocess"))["counters"] == {"answers": 96}


def test_sys_exit_in_a_step_is_an_error_of_the_env():
    with pytest.raises(EnvCrashError, match=r"(?s)env 0 raised in step.*sys.exit\(\)"):
        train(RUN, *odd("Mishap", kind="exit", at=9))
    assert checkpoint(RUN)["env_step"] == 32


def test_a_reward_beyond_float32_is_blamed_on_the_env():
    with pytest.raises(EnvError, match=r"env 0 returned 1e\+39, too large for float32, as reward"):
        train(RUN, *odd("Mishap", kind="huge"))


def test_workers_divide_the_cores_among_their_libraries(monkeypatch):
    monkeypatch.setenv("PACELINE_CORES", "6")
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    overrides = *odd("Mishap", "subprocess", kind="none"), "env.info_keys=[threads]"
    with Rig(*overrides, "env_manager.workers=2") as rig:
        rig.envs.reset()
        assert rig.envs.step(np.zeros((4, 1), np.float32)).info[:, 1].tolist() == [3] * 4


def servers_alive():
    pids = [int(path.name.partition("_")[2]) for path in Path().glob("server_*")]
    alive = [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]
    return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


def test_processes_that_an_env_started_end_even_if_the_trainer_is_killed():
    overrides = odd("Mishap", "subprocess", kind="server")
    with start(*overrides, "max_env_step=1e9", "hydra.run.dir=run", cwd=".") as process:
        wait_for((RUN / "metrics.jsonl").exists)
        assert len(servers_alive()) == 6  # the first, which was only tried, has gone
        process.kill()
    wait_for(lambda: not servers_alive(), seconds=10)
