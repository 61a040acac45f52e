import resource
import signal
from pathlib import Path

import pytest
import torch

import pipeline
from pipeline.artifacts.checkpoints import read_checkpoint
from pipeline.errors import RunError
from tests.support.rig import (
    after_update,
    checkpoint,
    command,
    interrupted,
    metrics,
    resume,
    same_weights,
    toy,
    train,
)

RUN = [*toy("Drift"), "max_env_step=192", "checkpoint.every_env_steps=32"]


def truncate(data):
    return data[: len(data) // 2]


def flip_a_weight(data):
    at = data.index(b"/data/0") + 200
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize("damage", [truncate, flip_a_weight])
def test_a_damaged_checkpoint_is_named_and_the_one_before_it_used(damage, tmp_path, capsys):
    train(tmp_path / "whole", *RUN)
    interrupted(tmp_path / "run", 3, *RUN)
    last = tmp_path / "run/checkpoints/last.pt"
    last.write_bytes(damage(last.read_bytes()))
    resume(tmp_path / "run")
    assert f"{last} is damaged. Using previous.pt, from step 64" in capsys.readouterr().err
    assert same_weights(tmp_path / "whole", tmp_path / "run")
    assert metrics(tmp_path / "whole") == metrics(tmp_path / "run")


def test_with_no_sound_checkpoint_nothing_is_overwritten(tmp_path):
    interrupted(tmp_path, 3, *RUN)
    for path in (tmp_path / "checkpoints").iterdir():
        path.write_bytes(b"rubbish")
    with pytest.raises(RunError, match=r"No sound checkpoint.*last\.pt.*previous\.pt"):
        resume(tmp_path)
    assert len(metrics(tmp_path)) == 3


def test_a_write_that_runs_out_of_room_keeps_the_last_checkpoint(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    fill = after_update(3, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1])))
    try:
        with fill, pytest.raises(RunError, match=r"Cannot write .*last\.pt: File too large"):
            train(tmp_path, *RUN)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert checkpoint(tmp_path)["env_step"] == 64
    assert not list(tmp_path.rglob("*.tmp"))
    assert resume(tmp_path)["env_steps"] == 192
    assert not (tmp_path / "error.txt").exists()


def test_two_processes_cannot_write_one_run(tmp_path):
    rivals = []
    with after_update(2, lambda: rivals.append(command(f"resume={tmp_path}", cwd=tmp_path))):
        train(tmp_path, *RUN)
    assert rivals[0].returncode != 0 and "Another process is writing" in rivals[0].stderr


def test_a_newer_format_is_not_mistaken_for_damage(tmp_path):
    interrupted(tmp_path, 3, *RUN)
    torch.save(checkpoint(tmp_path) | {"format_version": 99}, tmp_path / "checkpoints/last.pt")
    for attempt in (resume, lambda run: pipeline.load_agent(run, "last")):
        with pytest.raises(RunError, match=r"format version 99.*Upgrade"):
            attempt(tmp_path)


def test_a_checkpoint_is_never_unpickled_into_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    torch.save({"format_version": 1, "model": Trap()}, tmp_path / "trap.pt")
    with pytest.raises(RunError, match="not a Paceline checkpoint"):
        read_checkpoint(tmp_path / "trap.pt")
    assert not (tmp_path / "sprung").exists()
