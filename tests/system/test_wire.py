"""What ranks send each other arrives as it was, and can run nothing."""

import enum
import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from pipeline.errors import EnvCrashError, RunError
from pipeline.system.wire import decode, encode


class Terrain(enum.Enum):
    ICE = "ice"


class Goal(NamedTuple):
    x: float
    terrain: Terrain


def sent(item):
    return decode([part.clone() for part in encode(item)])


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()


def containers(inner):
    keys = st.integers() | st.text() | st.tuples(st.integers())
    return st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner)


@given(st.recursive(LEAVES, containers, max_leaves=10))
def test_plain_data_keeps_its_values_and_types(item):
    assert repr(sent(item)) == repr(item)


@given(arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)))
def test_an_array_keeps_its_type_shape_and_bytes(array):
    copy = sent(array.T)
    assert (copy.dtype, copy.shape) == (array.dtype, array.T.shape)
    assert copy.tobytes() == array.T.tobytes() and copy.flags.writeable


@pytest.mark.parametrize(
    "item",
    [
        torch.tensor([[1, 2], [3, 4]], dtype=torch.bfloat16).T,
        torch.arange(6.0)[::2],
        torch.tensor(True),
        torch.zeros(0, 3, dtype=torch.int16),
        np.float32(0.1),
        np.array(["up", "down"]),
        np.array([{"level": 2}, None]),
        np.zeros(2, [("price", "f4"), ("size", "i2")]),
        {2**100, 7},
        Path("maps/one"),
        Goal(1.5, Terrain.ICE),
        EnvCrashError("Env 3 raised"),
    ],
)
def test_other_values_of_envs_and_callbacks_arrive_the_same(item):
    assert repr(sent(item)) == repr(item)


def test_any_other_object_is_refused_by_its_type():
    with pytest.raises(RunError, match="a Generator cannot be sent"):
        encode({"rng": np.random.default_rng(0)})


@pytest.mark.parametrize(
    "structure",
    [
        ["enum", "os:mkdir", "made"],
        ["error", "os:mkdir", ["tuple", ["made"]]],
        ["enum", "this:Anything", 1],
        ["array", "|O", [1]],
        ["tensor", "load", [1]],
        ["call", []],
        {"a": 1},
    ],
)
def test_a_message_cannot_name_code(structure):
    text = torch.tensor(list(json.dumps(structure).encode()), dtype=torch.uint8)
    with pytest.raises(RunError, match="Another rank sent"):
        decode([text, torch.zeros(8, dtype=torch.uint8)])
    assert not Path("made").exists() and "this" not in sys.modules
