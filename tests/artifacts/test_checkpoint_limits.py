import os
import zipfile
from pathlib import Path

import pytest
import torch

from pipeline.artifacts import checkpoint_limits
from pipeline.artifacts.checkpoints import (
    FORMAT_VERSION,
    read_checkpoint,
    read_latest,
    save_checkpoint,
)
from pipeline.errors import RunError

SOUND = {"format_version": FORMAT_VERSION, "config": {}, "spaces": {}, "model": {}, "env_step": 7}
FILE = Path("file.pt")


def nested(levels, wrap):
    value = [0]
    for _ in range(levels):
        value = wrap(value)
    return value


def endless():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("key", "make", "reason"),
    [
        ("model", lambda: nested(60, lambda x: {"a": x, "b": x}), "shared lists"),
        ("spaces", lambda: nested(150, lambda x: (x,)), "100 deep"),
        ("extra", endless, "contains itself"),
        ("model", lambda: {"w": torch.zeros(1).expand(10**12)}, "far larger"),
        ("config", lambda: {"env": ["x" * 10**5] * 10**4}, "its config expands"),
    ],
)
def test_contents_past_a_limit_are_refused(key, make, reason):
    torch.save(SOUND | {key: make()}, FILE)
    with pytest.raises(RunError, match=reason):
        read_checkpoint(FILE)


def test_an_archive_that_unpacks_to_far_more_is_refused(monkeypatch):
    monkeypatch.setattr(checkpoint_limits, "MAX_GROWTH_BYTES", 10**6)
    torch.save(SOUND | {"replay": torch.zeros(10**6)}, FILE)
    assert len(read_checkpoint(FILE)["replay"]) == 10**6  # size alone is no fault
    with zipfile.ZipFile(FILE) as plain, zipfile.ZipFile("z.pt", "w", zipfile.ZIP_DEFLATED) as new:
        for name in plain.namelist():
            new.writestr(name, plain.read(name))
    with pytest.raises(RunError, match="grows by more than 1 MB"):
        read_checkpoint(Path("z.pt"))


def test_a_file_padded_with_zeros_is_damaged():
    torch.save(SOUND, FILE)
    os.truncate(FILE, 10**8)
    with pytest.raises(RunError, match="damaged"):
        read_checkpoint(FILE)


def test_a_checkpoint_larger_than_memory_is_refused_but_kept(monkeypatch):
    save_checkpoint(Path(), "last", SOUND | {"training": {}})
    monkeypatch.setattr(checkpoint_limits, "total_memory", lambda: 100)
    with pytest.raises(RunError, match="more than the memory here"):
        read_latest(Path(), resuming=True)
    assert Path("checkpoints/last.pt").exists()


def test_what_could_not_be_read_again_is_not_saved(monkeypatch):
    monkeypatch.setattr(checkpoint_limits, "MAX_PLAIN_BYTES", 10**4)
    save_checkpoint(Path(), "last", SOUND | {"state": nested(90, lambda x: [x])})
    with pytest.raises(RunError, match="nested too deeply"):
        save_checkpoint(Path(), "last", SOUND | {"state": endless()})
    with pytest.raises(RunError, match="in arrays"):
        save_checkpoint(Path(), "last", SOUND | {"state": [0.5] * 10**4})
    assert read_latest(Path())["state"] == nested(90, lambda x: [x])
