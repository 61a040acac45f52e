"""Shapes of format 1 that the release could write, and that no fixture has as it stands."""

import json
import shutil
from pathlib import Path

import torch

from pipeline.artifacts.checkpoints import read_checkpoint
from pipeline.artifacts.writers.trackers import read_link
from pipeline.envs.calls.log import calls_from_array
from tests.support.rig import checkpoint, resume

FIXTURES = Path(__file__).parent / "fixtures"


def test_the_manager_that_auto_chose_is_known_by_its_state():
    saved = read_checkpoint(FIXTURES / "format_1_stocks/checkpoints/last.pt")
    assert saved["config"]["env_manager"]["type"] == "auto"
    assert saved["training"]["env_manager"] == "vector"


def test_a_run_that_an_env_stopped_keeps_its_calls(tmp_path):
    run = shutil.copytree(FIXTURES / "format_1_callback", tmp_path / "run")
    stopped = checkpoint(run)
    stopped["training"]["collectors"] = None
    torch.save(stopped, run / "checkpoints/last.pt")
    resume(run)
    [collector] = checkpoint(run)["training"]["collectors"]
    calls = calls_from_array(collector["envs"]["calls"])
    assert [call.arguments() for call in calls[:2]] == [(0.01,), (0.02,)]


def test_a_tracker_that_is_known_only_by_its_id_has_every_row(tmp_path):
    rows = [{"env_step": 32, "wall_seconds": 1}, {"env_step": 64, "wall_seconds": 2}]
    (tmp_path / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (tmp_path / "trackers.json").write_text('{"mlflow": "abc"}')
    link = read_link(tmp_path, "mlflow")
    assert (link.id, link.sent.rows, link.sent.env_step) == ("abc", 2, 64)
    assert read_link(tmp_path, "wandb").id is None
