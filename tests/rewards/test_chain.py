"""The reward chain of an on-policy learner."""

from tests.support.rig import Rig, toy


def test_reward_normalisation_divides_by_the_deviation_of_the_discounted_return():
    overrides = "policy.discount_factor=0.5", "env.reward_scale=2"
    with Rig(*toy("Counter", length=2), *overrides) as rig:
        rig.update()
    assert rig.model.units.reward == 0.25 / 2  # those returns are 1 and 1.5
