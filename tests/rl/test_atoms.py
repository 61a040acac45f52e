import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.rl.atoms import lower_of_two, project

ATOMS = torch.tensor([-2.0, 0.0, 2.0, 4.0])


def test_the_nearer_atom_gets_more_and_a_value_outside_goes_to_the_end():
    values = torch.tensor([[0.5, 4.0], [-9.0, 9.0], [2.0, 2.0]])
    probabilities = torch.tensor([[0.8, 0.2]]).expand(3, -1)
    expected = torch.tensor([[0, 0.6, 0.2, 0.2], [0.8, 0, 0, 0.2], [0, 0, 1, 0]])
    torch.testing.assert_close(project(values, probabilities, ATOMS), expected)


@given(st.lists(st.floats(-2, 4, width=32), min_size=1, max_size=8))
def test_a_projection_keeps_the_total_and_the_mean(values):
    shares = torch.full((1, len(values)), 1 / len(values))
    [projected] = project(torch.tensor([values]), shares, ATOMS)
    assert projected.sum() == pytest.approx(1, abs=1e-5)
    assert projected @ ATOMS == pytest.approx(sum(values) / len(values), abs=1e-5)


def test_each_row_takes_the_distribution_with_the_lower_mean():
    one_hot = torch.eye(4)
    twins = torch.stack([one_hot[[0, 3]], one_hot[[1, 2]]])
    assert torch.equal(lower_of_two(twins, ATOMS), one_hot[[0, 2]])
