"""Run folders as released versions wrote them. They must open for ever: never regenerate one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import pipeline
from tests.support.rig import metrics, resume

FIXTURES = Path(__file__).parent / "fixtures"
OBSERVATION = np.float32([0.01, -0.2, 0.03, 0.4])
EXPECTED = {  # the action and the value for that observation
    "format_1_ppo": (0, -0.919665),
    "format_1_dqn": (1, -0.0151501),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_it_loads_and_resumes(name, tmp_path, capsys):
    run = shutil.copytree(FIXTURES / name, tmp_path / name)
    for checkpoint in ("best", "last"):
        agent = pipeline.load_agent(run, checkpoint)
        value = agent.value(OBSERVATION)
        assert (agent.act(OBSERVATION), value) == pytest.approx(EXPECTED[name], rel=1e-4)
    before = metrics(run)
    assert resume(run, "max_env_step=64")["env_steps"] == 64
    assert metrics(run)[: len(before)] == before
    assert "Warning" not in capsys.readouterr().err
