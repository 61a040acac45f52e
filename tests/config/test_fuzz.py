import sys

import pytest


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and a cap on the address space")
def test_damaged_run_folders_and_configs_are_read_or_refused():
    from benchmarks.fuzz_runs import fuzz

    outcomes = dict(fuzz(seed=0, cases=range(20, 60)))
    assert len(outcomes) == 40 and set(outcomes.values()) == {"read", "refused"}
