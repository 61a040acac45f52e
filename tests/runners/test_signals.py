"""Real signals to real trainers."""

import contextlib
import os
import signal

import psutil
import pytest

from pipeline.system.shared_array import SHARED_MEMORY_FOLDER
from tests.support.rig import metrics, resume, same_weights, start, toy, train, wait_for

pytestmark = pytest.mark.slow

RUN = ["max_env_step=960", "checkpoint.every_env_steps=64", "evaluator.every_env_steps=128"]


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def shared_files():
    """Without semaphores and joblib's folders, which tests beside this one make."""
    paths = SHARED_MEMORY_FOLDER.glob("*")
    return {path for path in paths if not path.name.startswith(("sem.", "joblib"))}


@pytest.mark.parametrize(
    ("number", "runner", "code"),
    [
        (signal.SIGINT, "serial", 130),
        (signal.SIGTERM, "parallel", 143),
        (signal.SIGKILL, "parallel", -9),
    ],
)
def test_a_signal_leaves_nothing_behind_and_the_run_resumes_exactly(number, runner, code, tmp_path):
    run, overrides = tmp_path / "run", [*RUN, f"runner={runner}"]
    segments = shared_files()
    slow = toy("Drift", "subprocess", pause=0.003)
    with start(*slow, *overrides, f"hydra.run.dir={run}", cwd=tmp_path) as trainer:
        wait_for((run / "checkpoints/previous.pt").exists)
        children = psutil.Process(trainer.pid).children(recursive=True)
        os.killpg(trainer.pid, number)
        if number == signal.SIGTERM:  # as a scheduler does
            for child in children:
                with contextlib.suppress(psutil.NoSuchProcess):  # it was quick to stop
                    child.terminate()
        assert trainer.wait(60) == code
        wait_for(lambda: not any(map(is_running, children)), seconds=5)
        output = trainer.stdout.read()
    assert len(children) >= 2 and shared_files() <= segments
    assert "Traceback" not in output and (f"resume={run}" in output) == (number != signal.SIGKILL)

    resume(run, "env_manager.workers=1")
    train(tmp_path / "whole", *toy("Drift"), *overrides)
    assert same_weights(run, tmp_path / "whole") and metrics(run) == metrics(tmp_path / "whole")
