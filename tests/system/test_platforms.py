"""Other platforms, emulated."""

import errno
import resource
from pathlib import Path
from unittest import mock

import psutil
import pytest
import torch

from pipeline.errors import ConfigError
from pipeline.models.compute import choose_device
from pipeline.system import cgroups
from pipeline.system.machine import JOBS_VARIABLE, available_cores, available_memory
from tests.support.rig import toy, train

MB = 10**6
NESTED_V2 = {
    "membership": "0::/slurm/job_7/step_0",
    "slurm/job_7/cpu.max": "50000 100000",
    "slurm/job_7/memory.max": 90 * MB,
    "slurm/job_7/memory.current": 50 * MB,
    "slurm/job_7/memory.stat": f"anon 1\ninactive_file {20 * MB}",
    "slurm/job_7/step_0/cpu.max": "max 100000",
    "slurm/job_7/step_0/memory.max": "max",
}
V1 = {
    "membership": "5:memory:/job\n3:cpu,cpuacct:/job\n1:name=systemd:/other",
    "cpu,cpuacct/cpu.cfs_quota_us": -1,
    "cpu,cpuacct/cpu.cfs_period_us": 100000,
    "cpu,cpuacct/job/cpu.cfs_quota_us": 100000,
    "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
    "memory/job/memory.limit_in_bytes": 90 * MB,
    "memory/job/memory.usage_in_bytes": 50 * MB,
    "memory/job/memory.stat": f"inactive_file 1\ntotal_inactive_file {20 * MB}",
}


@pytest.mark.parametrize("files", [NESTED_V2, V1])
def test_limits_are_found_in_any_control_group(files, tmp_path, monkeypatch):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.delenv("PACELINE_CORES", raising=False)
    assert (available_cores(), available_memory()) == (1, 60 * MB)
    monkeypatch.setenv(JOBS_VARIABLE, "3")
    assert available_memory() == 30 * MB


def test_ulimit_counts():
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(
        resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 200 * MB, before[1])
    )
    try:
        assert 100 * MB < available_memory() <= 210 * MB
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def test_a_gpu_that_is_present_but_unusable_is_passed_over_or_refused(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    convolution = torch.nn.Conv2d(1, 1, 1)
    assert choose_device("auto", convolution, "device").type == "cpu"
    assert "the GPU cannot be used" in capsys.readouterr().err
    with pytest.raises(ConfigError, match="Use device=cpu"):
        choose_device("cuda", convolution, "device")


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS])
def test_a_file_system_without_locks_gets_a_warning(number, capsys):
    with mock.patch("fcntl.flock", side_effect=OSError(number, "no locks here")):
        assert train(Path("run"), *toy("Drift"))["env_steps"] == 96
    assert "has no locks" in capsys.readouterr().err


@pytest.mark.parametrize("env", [toy("Drift", "auto"), ["env=ant", "collector.n_sample=128"]])
def test_without_worker_processes_a_run_falls_back_to_one(env, monkeypatch, capsys):
    monkeypatch.setattr("pipeline.system.processes.sys", mock.Mock(platform="win32"))
    small = "max_env_step=1", "evaluator.max_episode_steps=5", "evaluator.workers=1"
    assert train(Path("run"), *env, "runner=parallel", *small)["stop_reason"] == "max_env_step"
    assert "This system has no worker processes" in capsys.readouterr().err
