"""Run folders as released versions wrote them. They must open for ever: never regenerate one."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.commands.compare.groups import group_runs
from pipeline.commands.compare.runs import find_runs
from pipeline.config.convert import from_plain, to_plain
from pipeline.config.schema import PPOConfig
from pipeline.config.validate import validate
from pipeline.config.yaml_files import dump_yaml, read_yaml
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


def test_a_run_from_before_a_key_existed_is_grouped_with_one_that_leaves_it_off(tmp_path):
    old = shutil.copytree(FIXTURES / "format_1_ppo", tmp_path / "old")
    new = shutil.copytree(old, tmp_path / "new")
    (new / "config.yaml").write_text(dump_yaml(to_plain(validate(read_yaml(old / "config.yaml")))))
    assert "discount_ramp_env_steps: null" in (new / "config.yaml").read_text()
    [[group]] = group_runs(find_runs([str(old), str(new)])).values()
    assert len(group.runs) == 2


def test_a_users_ppo_config_needs_none_of_the_keys_added_since():
    @dataclass(frozen=True)
    class Own(PPOConfig):
        bonus: float

    saved = read_yaml(FIXTURES / "format_1_ppo" / "config.yaml")["policy"]
    config = from_plain(Own, saved | {"bonus": 2})
    assert (config.bonus, config.discount_ramp_env_steps) == (2, None)
