"""Holding a compiled collector and learner to eager ones."""

import random

import numpy as np
import pytest
import torch

from tests.support.rig import Rig


def trained(*overrides, updates=4, before_update=lambda rig: None):
    random.seed(0)
    np.random.seed(0)
    with Rig(*overrides) as rig:
        rig.start = rig.weights()
        for _ in range(updates):
            before_update(rig)
            rig.stats = rig.update()
    return rig


def assert_as_eager(*overrides, **options):
    """Return the rig that was asked to compile."""
    eager = trained(*overrides, "learner.compile=false", **options)
    rig = trained(*overrides, "learner.compile=true", **options)
    moved = (eager.weights() - eager.start).norm()
    assert (rig.weights() - eager.weights()).norm() < 1e-3 * moved
    assert rig.stats == pytest.approx(eager.stats, rel=1e-3, abs=1e-5)
    states = [item.learner.policy.state_dict() for item in (rig, eager)]
    torch.testing.assert_close(*states, rtol=1e-3, atol=1e-4)
    return rig
