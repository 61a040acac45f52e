import numpy as np
import pytest
from gymnasium import spaces

from pipeline.errors import EnvError
from pipeline.spaces.actions import ActionCodec
from pipeline.spaces.layout import Layout

OBSERVED = spaces.Box(0, 1, (1,))


def decode(space, *rows):
    return ActionCodec(space).for_each(np.array(rows, np.float32))


def test_choices_start_where_their_space_does():
    assert decode(spaces.Discrete(3, start=-1), [0], [1], [2]) == [-1, 0, 1]
    [action] = decode(spaces.MultiDiscrete([3, 2], start=[-1, 5]), [0, 1])
    assert action.tolist() == [-1, 6]


def test_only_bounded_dimensions_are_rescaled():
    low, high = np.float32([-np.inf, 0, 10]), np.float32([np.inf, np.inf, 20])
    actions = decode(spaces.Box(low, high), [0, 0, 0], [-7, -7, -7], [7, 7, 0.5])
    assert np.array(actions).tolist() == [[0, 0, 15], [-7, 0, 10], [7, 7, 17.5]]


def test_a_box_of_integers_is_rounded():
    [action] = decode(spaces.Box(0, 10, (2,), np.int32), [0.13, 9])
    assert (action.tolist(), action.dtype) == ([6, 10], np.int32)


def parents(action_space, mask):
    parts = Layout.from_sample(OBSERVED, action_space, mask).parts
    return [(part.mask_start, part.parent) for part in parts]


def test_a_flat_mask_covers_the_discrete_parts_in_order():
    space = spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (2,)), spaces.MultiBinary(2)])
    assert parents(space, np.ones(7)) == [(0, None), (None, None), (3, None)]


def test_a_parent_is_found_even_when_sorting_put_it_later():
    space = spaces.Dict({"operator": spaces.Discrete(3), "column": spaces.Discrete(5)})
    assert parents(space, {"column": np.ones((3, 5)), "operator": np.ones(3)}) == [
        (0, 1),
        (15, None),
    ]


def test_one_column_of_a_multidiscrete_can_depend_on_another():
    assert parents(spaces.MultiDiscrete([3, 5]), (None, np.ones((3, 5)))) == [(None, None), (0, 0)]


@pytest.mark.parametrize(
    ("space", "mask", "message"),
    [
        (spaces.Discrete(3), np.ones(4), r"action_mask has shape \(4,\).*needs \(3,\)"),
        (spaces.Discrete(3), np.ones((2, 3)), "no other choice with 2 options"),
        (spaces.Dict(a=spaces.Discrete(3)), {"b": np.ones(3)}, r"action_mask\['b'\] matches no"),
        (spaces.Dict(say=spaces.Text(5)), None, r"action\['say'\] is Text.*not supported"),
    ],
)
def test_what_does_not_fit_is_named(space, mask, message):
    with pytest.raises(EnvError, match=message):
        Layout.from_sample(OBSERVED, space, mask)
