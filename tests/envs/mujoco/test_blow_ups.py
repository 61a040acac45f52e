"""A simulation that blows up makes a failed step, whatever runs it."""

import numpy as np
import pytest

from tests.support.rig import Rig, toy

KINDS = [("Shaky", "batched"), ("Shaky", "base"), ("ShakyEnv", "base"), ("ShakyEnv", "vector")]


@pytest.mark.parametrize("how", ["force", "speed", "control"])
@pytest.mark.parametrize(("name", "manager"), KINDS)
def test_it_is_no_step_and_no_success(name, manager, how, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    with Rig(*toy(name, manager, module="pucks", how=how)) as rig:
        rig.envs.reset()
        step = rig.envs.step(np.float32([[0], [1], [0], [0]]))
        later = [rig.envs.step(np.zeros((4, 1), np.float32)) for _ in range(2)][-1]
    assert step.failed.tolist() == (~step.valid).tolist() == [False, True, False, False]
    assert step.reward == pytest.approx(np.array([1, 0, 1, 1]) * -9.81 * 0.02)
    assert not step.ended.any() and not np.nansum(step.info)
    assert later.valid.all() and (later.obs["observation"][:, 0] > 0.9).all()
    assert "huge value" not in "".join(capfd.readouterr()) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("learner_is_busy", [False, True])
def test_a_stock_task_reports_it_on_any_number_of_threads(learner_is_busy, monkeypatch):
    monkeypatch.setenv("PACELINE_CORES", "2")
    with Rig("env=hopper", "collector.env_num=2", learner_is_busy=lambda: learner_is_busy) as rig:
        rig.envs.reset()
        rig.envs._task.sim.qfrc_applied[0] = 1e15
        steps = [rig.envs.step(np.zeros((2, 3), np.float32)) for _ in range(2)]
    assert [step.failed.tolist() for step in steps] == [[True, False], [False, False]]
