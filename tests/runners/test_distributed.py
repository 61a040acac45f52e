"""Two ranks on loopback."""

import json

import psutil
import pytest

from pipeline.errors import ConfigError
from tests.support.rig import ENVIRON, command, metrics, same_weights, start, toy, train, wait_for

pytestmark = pytest.mark.slow

TORCHRUN = "entry.torchrun"
TWO = ["--nproc-per-node=2"]
PLAIN = [*TWO, "--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"]
TRAIN = ["-m", "entry.onpolicy", "runner=distributed"]


def test_two_ranks_equal_one_learner_on_the_joined_batch(tmp_path):
    result = command(*TWO, "-m", "tests.support.two_ranks", module=TORCHRUN, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    for rank in (0, 1):
        report = json.loads((tmp_path / f"rank{rank}.json").read_text())
        assert report["moments"] == [[6, 26, 4]] * 2
        assert report["gap"] < 1e-5 and report["moved"] > 1e-3
        for name, slope_and_steps in {"a": [5, 1], "b": [6, 1], "c": [0, 0]}.items():
            assert report["slopes"][name] == pytest.approx(slope_and_steps)
        assert report["listening"] == ["127.0.0.1"]
        assert report["shared"] == [[1, 2, 3], []]
    first = json.loads((tmp_path / "rank0.json").read_text())
    assert first["gathered"] == [[0], [1, 1]]
    assert first["reward_model"] == report["reward_model"]
    assert "a function cannot be sent" in first["refused"]


def test_two_ranks_learn_cartpole_and_a_restart_after_one_dies_changes_nothing(tmp_path):
    overrides = *TRAIN, "env=cartpole", "checkpoint.every_env_steps=1024"
    overrides += ("evaluator.every_env_steps=10240",)  # long enough to be killed on the way
    result = command(*TWO, *overrides, "hydra.run.dir=whole", module=TORCHRUN, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert json.loads((tmp_path / "whole/summary.json").read_text())["best_return"] >= 475
    assert result.stdout.count("Final return") == 1

    with start(*TWO, "--max-restarts=1", *overrides, module=TORCHRUN, cwd=tmp_path) as agent:
        wait_for(lambda: list(tmp_path.glob("runs/*/checkpoints/previous.pt")))
        max(psutil.Process(agent.pid).children(), key=lambda rank: rank.pid).kill()
        output, _ = agent.communicate(timeout=120)
    assert agent.returncode == 0 and ", from step " in output, output
    [run] = (tmp_path / "runs").iterdir()
    assert same_weights(run, tmp_path / "whole") and metrics(run) == metrics(tmp_path / "whole")


def test_without_torchrun_the_command_is_given(tmp_path):
    with pytest.raises(ConfigError, match="torchrun --nproc-per-node"):
        train(tmp_path, *toy("Drift"), "runner=distributed")


def test_a_callback_runs_once_reaches_every_rank_and_resumes_exactly_after_an_exception(
    tmp_path, monkeypatch
):
    # PyTorch's own command, told to open no store, so that rank 0 does.
    monkeypatch.setitem(ENVIRON, "TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")

    def run(name, fail_at, *more):
        curriculum = f"{{_target_:tests.support.callbacks.Curriculum,fail_at:{fail_at}}}"
        callbacks = (
            f"callbacks=[{curriculum},{{_target_:tests.support.callbacks.StopAt,steps:160}}]"
        )
        overrides = *toy("Levels"), "max_env_step=999", callbacks, f"hydra.run.dir={name}", *more
        return command(*PLAIN, *TRAIN, *overrides, module="torch.distributed.run", cwd=tmp_path)

    assert run("whole", "null").returncode == 0
    levels = [(row["level"], row["envs"]) for row in metrics("whole", "level")]
    assert levels == [(3.25, 4), (3.5, 4), (3.75, 4), (4, 4), (4.25, 4)]
    failed = run("run", 64)
    assert failed.returncode and "the callback's own words" in failed.stderr
    assert "Saved at step 64" in failed.stderr
    assert run("run", 64, "resume=run").returncode == 0
    assert same_weights("whole", "run") and metrics("whole") == metrics("run")
