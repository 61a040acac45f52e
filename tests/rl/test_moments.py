import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from pipeline.rl.moments import Moments, RunningMoments, explained_variance, standardise
from pipeline.system.process_group import ProcessGroup

batches = st.lists(st.lists(st.floats(-1e3, 1e3), max_size=5), min_size=1, max_size=5)


@given(batches.filter(any))
def test_running_moments_equal_those_of_all_samples(parts):
    running = RunningMoments()
    for part in parts:
        running.update(Moments.of(torch.tensor(part, dtype=torch.float64)), ProcessGroup())
    samples = torch.tensor([value for part in parts for value in part], dtype=torch.float64)
    assert_close((running.variance, running.mean), torch.var_mean(samples, correction=0))


def test_samples_that_never_vary_give_a_divisor_of_one():
    running = RunningMoments()
    running.update(Moments.of(torch.full((5,), 0.3)), ProcessGroup())
    assert running.divisor() == 1


@pytest.mark.parametrize(
    ("values", "expected"), [([1.0, 2.0, 3.0], [-1, 0, 1]), ([4.0], [0]), ([2.0, 2.0], [0, 0])]
)
def test_standardise(values, expected):
    assert standardise(torch.tensor(values), ProcessGroup()).tolist() == pytest.approx(expected)


def test_explained_variance():
    returns = torch.tensor([0.0, 4.0])
    assert explained_variance(torch.tensor([1.0, 3.0]), returns) == 0.75
    assert explained_variance(returns, torch.ones(2)) == 0
