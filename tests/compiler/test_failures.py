"""Whatever goes wrong in compiling, the run goes on eagerly."""

import os

import pytest
import torch
from torch import nn

from pipeline.compiler import formulas, library
from pipeline.compiler.function import CompiledFunction
from pipeline.compiler.lowering import Lowering
from pipeline.compiler.plan import Plan
from tests.support.compiling import trained
from tests.support.rig import toy

BODY = "*(int64_t*) words = end;"


@pytest.fixture
def cache(monkeypatch, tmp_path):
    """An empty cache, in a process that has loaded no loops."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(library, "_loops", {})
    library._compiler_version.cache_clear()
    return tmp_path / "paceline" / "compiled"


def fail(*_):
    raise IndexError("a fault of ours")


@pytest.mark.parametrize(
    ("damage", "obstacle"),
    [
        (lambda patch: patch.setenv("CXX", "/nonexistent"), "no C++ compiler '/nonexistent'"),
        (lambda patch: patch.setenv("PATH", ""), "no C++ compiler"),
        (lambda patch: patch.setenv("CXX", "false"), "false failed"),
        (lambda patch: patch.setenv("CXX", "true"), "cannot be written or loaded"),
        (lambda patch: patch.setattr(Lowering, "__call__", fail), "IndexError: a fault of ours"),
    ],
)
def test_a_failure_costs_one_line_and_changes_no_weight(
    damage, obstacle, cache, monkeypatch, capsys
):
    expected = trained(*toy("Drift"), "learner.compile=false").weights()
    monkeypatch.delenv("CXX", raising=False)
    damage(monkeypatch)
    assert torch.equal(trained(*toy("Drift"), "learner.compile=true").weights(), expected)
    [line] = capsys.readouterr().err.splitlines()
    assert obstacle in line


@pytest.mark.parametrize("fault", ["formula", "exception"])
def test_a_faulty_plan_leaves_the_eager_state_and_noise(fault, monkeypatch):
    def totals(enabled):
        torch.manual_seed(0)
        total = torch.zeros(3)
        step = CompiledFunction(lambda: total.add_(torch.rand(3).exp()) * 1, nn.Module(), enabled)
        results = torch.stack([step() for _ in range(3)])
        assert not step.enabled
        return results

    if fault == "formula":
        monkeypatch.setitem(formulas._FOR_FLOATS, "exp", "{self}")
    else:
        monkeypatch.setattr(Plan, "__call__", fail)
    assert torch.equal(totals(enabled=True), totals(enabled=False))


def test_a_damaged_library_is_compiled_again(cache):
    library._load(BODY.join(["KERNEL(loop) {", "}"]))
    [path] = cache.iterdir()
    size = path.stat().st_size
    start = path.read_bytes()[:2000]
    path.unlink()  # this process has mapped it
    path.write_bytes(start)
    library._load(BODY.join(["KERNEL(loop) {", "}"]))
    assert path.stat().st_size == size


def test_a_home_that_cannot_be_written_is_not_needed(cache, tmp_path, monkeypatch):
    (tmp_path / "paceline").touch()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert library.loop_addresses([BODY])[BODY]
    assert len(list(tmp_path.glob("paceline-compiled-*/*.so"))) == 1


def test_the_cache_drops_what_was_used_longest_ago(cache, monkeypatch):
    monkeypatch.setattr(library, "_MOST_CACHED_FILES", 2)
    cache.mkdir(parents=True)
    for time, name in enumerate(["old.so", "recent.so"]):
        (cache / name).touch()
        os.utime(cache / name, (time, time))
    library.loop_addresses([BODY])
    assert len(list(cache.iterdir())) == 2
    assert (cache / "recent.so").exists()
