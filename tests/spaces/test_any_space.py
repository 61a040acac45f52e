"""Random nested spaces, through collection, learning and a loaded agent."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from pipeline.artifacts.agent import Agent
from pipeline.errors import EnvError
from pipeline.spaces.layout import Layout
from tests.support.rig import Rig, make_config, toy

shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)
bounds = st.sampled_from([(-1, 1), (10, 20), (0, np.inf), (-np.inf, -3), (-np.inf, np.inf), (2, 2)])
sizes = st.lists(st.integers(1, 4), min_size=1, max_size=3)
leaves = st.one_of(
    st.builds(
        lambda limits, shape, dtype: spaces.Box(*limits, shape, dtype),
        bounds,
        shapes,
        st.sampled_from([np.float32, np.float64]),
    ),
    st.builds(spaces.Discrete, st.integers(1, 5), start=st.integers(-2, 2)),
    st.builds(
        lambda n, start: spaces.MultiDiscrete(n, start=[start] * len(n)), sizes, st.integers(-2, 2)
    ),
    st.builds(spaces.MultiBinary, sizes),
    st.builds(lambda shape: spaces.Box(-3, 9, shape, np.int64), shapes),
)
images = st.sampled_from([(9, 9, 3), (1, 10, 8), (8, 8), (2, 8, 8, 3), (36, 40, 1)]).map(
    lambda shape: spaces.Box(0, 255, shape, np.uint8)
)


def nested(leaf):
    def branch(child):
        keyed = st.dictionaries(st.sampled_from(["a", "b.c", "d e"]), child, min_size=1)
        return keyed.map(spaces.Dict) | st.lists(child, min_size=1, max_size=3).map(spaces.Tuple)

    return st.recursive(leaf, branch, max_leaves=4)


def rig_for(observation_space, action_space, *overrides):
    config = make_config(*toy("Spaces"), *overrides)
    kwargs = {"observation_space": observation_space, "action_space": action_space}
    return Rig(config=replace(config, env=replace(config.env, kwargs=kwargs)))


@pytest.mark.slow
@given(
    nested(leaves | images),
    nested(leaves),
    st.sampled_from(["model=auto", "model=mlp", "model=recurrent"]),
    st.sampled_from(["independent", "conditioned"]),
)
def test_actions_are_valid_and_the_first_ratio_is_one(
    observation_space, action_space, model, sigma
):
    overrides = model, f"model.sigma_type={sigma}", "learner.learning_rate=0"
    with rig_for(observation_space, action_space, *overrides, "policy.clip_ratio=1e-5") as rig:
        assert rig.update(2)["clip_fraction"] == 0  # and the env has checked every action
    assert action_space.contains(Agent(rig.model).act(observation_space.sample()))
    restored = Layout.from_plain(rig.model.layout.to_plain())
    assert (restored.observation_space, restored.codec.space) == (observation_space, action_space)


def test_discrete_observations_start_where_their_space_does():
    observed = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2], start=[5])])
    with rig_for(observed, spaces.Discrete(2)) as rig:
        obs = rig.model.actor.inputs({"0": np.array([-1, 1]), "1": np.array([[6], [5]])})
        assert rig.model.actor.backbone.encoder._features(obs).tolist() == [
            [1, 0, 0, 0, 1],
            [0, 0, 1, 1, 0],
        ]
    with pytest.raises(EnvError, match=r"outside Discrete\(3, start=-1\) in observation\[0\]"):
        Agent(rig.model).act((2, np.array([5])))


def test_an_env_that_breaks_its_space_is_refused_before_training():
    class Lying(spaces.Box):
        def sample(self):
            return np.zeros(3)

    with pytest.raises(EnvError, match=r"observation\['arm'\] has shape \(3,\).*says \(2,\)"):
        rig_for(spaces.Dict(arm=Lying(0, 1, (2,))), spaces.Discrete(2))
