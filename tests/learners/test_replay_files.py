"""The replay is saved by default, a little at a time."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.errors import RunError
from pipeline.learners.replay_files import ReplayFiles
from tests.support.rig import checkpoint, interrupted, resume, same_weights, toy, toy_dqn, train

RUN = Path("run")
REPLAY = RUN / "checkpoints" / "replay"
SMALL_RING = (
    *toy_dqn("Film"),
    "learner.threads=1",
    "learner.replay_buffer_size=200",
    "checkpoint.every_env_steps=32",
)


@given(st.lists(st.lists(st.integers(0, 9), max_size=6), min_size=2, max_size=6))
def test_the_last_two_saves_can_be_loaded_and_each_writes_only_what_changed(changes):
    folder, column = Path("files"), np.zeros(10)
    shutil.rmtree(folder, ignore_errors=True)
    files, saves = ReplayFiles({"x": column}), []
    for time, rows in enumerate(changes, 1):
        column[rows] = time
        files.changed[rows] = True
        before = set(folder.glob("*"))
        saves.append((files.save(folder), column.copy()))
        written = sum(path.stat().st_size for path in set(folder.glob("*")) - before)
        assert written == 16 * len(set(rows))
    for listed, expected in saves[-2:]:
        loaded = np.zeros(10)
        ReplayFiles({"x": loaded}).load(folder, listed)
        assert loaded.tolist() == expected.tolist()


@pytest.mark.slow
def test_a_ring_that_has_wrapped_resumes_exactly_from_either_checkpoint_on_little_disk():
    overrides = *SMALL_RING, "max_env_step=640"
    train(Path("whole"), *overrides)
    interrupted(RUN, 13, *overrides)
    rows = [rows for _, rows, _ in checkpoint(RUN)["training"]["learner"]["replay"]["files"]]
    assert sum(rows) < 1.6 * 200 and len(list(REPLAY.iterdir())) <= len(rows) + 2
    older = shutil.copytree(RUN, Path("older"))
    (older / "checkpoints" / "last.pt").write_bytes(b"cut")
    for run in (RUN, older):
        resume(run)
        assert same_weights("whole", run)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"\0" * 9)])
def test_a_lost_part_of_the_replay_is_refused_with_the_way_out(damage):
    interrupted(RUN, 2, *SMALL_RING)
    damage(REPLAY / "000001.rows")
    with pytest.raises(RunError, match=r"000001\.rows.*learner\.save_replay=false"):
        resume(RUN)
    assert resume(RUN, "learner.save_replay=false")["env_steps"] == 96


@pytest.mark.parametrize(("seconds", "saved_step"), [(1e-9, 64), (1000, None)])
def test_checkpoints_go_by_time_too(seconds, saved_step):
    class Peek(pipeline.Callback):
        def on_update(self, run, metrics):
            exists = (run.dir / "checkpoints" / "last.pt").exists()
            self.saved_step = checkpoint(run.dir)["env_step"] if exists else None

    peek = Peek()
    train(RUN, *toy("Counter"), f"checkpoint.every_seconds={seconds}", callbacks=[peek])
    assert peek.saved_step == saved_step
