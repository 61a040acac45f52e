"""Parameter groups. Adam's first step moves a weight by the learning rate, against its slope."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from pipeline.errors import ConfigError
from pipeline.policies import SAC, ParameterGroup, Policy, TargetNetwork
from tests.support.rig import Rig, toy_sac
from tests.support.weights import Weights, step, update_for


def apart(**options_of_b):
    """Each loss depends on both weights. The slopes that count are 3 for a, and -4 for b."""

    def groups(policy):
        def loss_of_b(is_skipped):
            return None if is_skipped else (100 * policy.a - 4 * policy.b, {"b_ran": 1})

        return {
            "a": ParameterGroup([policy.a], lambda _: (3 * policy.a + 100 * policy.b, {})),
            "b": ParameterGroup([policy.b], loss_of_b, **options_of_b),
        }

    return groups


def moments(update, name):
    return {key: value.item() for key, value in update.state_dict()[name].items()}


def test_each_group_follows_only_its_own_loss_at_its_own_rate():
    policy = Weights(apart(learning_rate_factor=0.5))
    update = update_for(policy)
    assert step(update)["grad_norm"] == 5
    assert policy.values() == pytest.approx([-0.1, 0.05])
    assert moments(update, "a") == pytest.approx({"mean": 0.3, "square": 0.009, "steps": 1})


@pytest.mark.parametrize(("kind", "slope_of_a"), [("none", 3), ("clip_norm", 2), ("clip_value", 2)])
def test_each_group_is_clipped_apart_and_may_have_its_own_limit(kind, slope_of_a):
    clipping = f"learner.grad_clip_type={kind}", "learner.grad_clip_value=2"
    update = update_for(Weights(apart(grad_clip_value=0.5)), *clipping)
    step(update)
    assert moments(update, "a")["mean"] == pytest.approx(0.1 * slope_of_a)
    assert moments(update, "b")["mean"] == pytest.approx(0.1 * -0.5)


@pytest.mark.parametrize(("every", "is_skipped"), [(2, False), (1, True)], ids=["not due", "None"])
def test_a_group_without_a_loss_stands_still_and_so_do_its_moments(every, is_skipped):
    policy = Weights(apart(every=every))
    update = update_for(policy)
    assert "b_ran" in step(update, 2)
    before = moments(update, "b")
    assert "b_ran" not in step(update, 3, is_skipped)
    assert policy.values() == pytest.approx([-0.2, 0.1])
    assert moments(update, "b") == before


def test_every_loss_sees_the_weights_from_before_the_step():
    def groups(policy):
        return {
            "a": ParameterGroup([policy.a], lambda _: (policy.a * 1, {})),
            "b": ParameterGroup([policy.b], lambda _: (policy.b * 1, {"a": policy.a * 1})),
        }

    assert step(update_for(Weights(groups)))["a"] == 0


def test_a_weight_that_one_groups_loss_leaves_out_moves_as_under_torchs_adam():
    def loss(policy, uses_b):
        error = (policy.a - 1).square()
        return error + (policy.b + policy.a - 3).square() if uses_b else error

    def one_group(policy):
        return {"all": ParameterGroup(policy.parameters(), lambda uses: (loss(policy, uses), {}))}

    ours = Weights(one_group)
    theirs = Weights(one_group)
    update = update_for(ours)
    adam = torch.optim.Adam(theirs.parameters(), 0.1)
    for uses_b in (True, False, False, True, True, False, True):
        before = ours.b.item()
        step(update, batch=uses_b)
        adam.zero_grad()
        loss(theirs, uses_b).backward()
        adam.step()
        assert (ours.b.item() != before) == uses_b
        assert_close(ours.state_dict(), theirs.state_dict())
        state = update.state_dict()
        update = update_for(ours)  # as a resume does
        update.load_state_dict(state)


def test_moments_are_stored_by_name_so_that_modules_and_groups_may_be_reordered():
    def joined(policy):
        return {
            "all": ParameterGroup(policy.parameters(), lambda _: (3 * policy.a - 4 * policy.b, {}))
        }

    first = update_for(Weights(apart(every=2)))
    step(first, 1)
    step(first, 2)
    second = update_for(Weights(joined, names="ba"))
    second.load_state_dict(first.state_dict())
    step(second)
    assert moments(second, "a")["mean"] == pytest.approx(3 * (1 - 0.9**3))
    assert moments(second, "b")["mean"] == pytest.approx(-4 * (1 - 0.9**2))
    assert [moments(second, name)["steps"] for name in "ab"] == [3, 2]


def with_target(tau, every):
    def groups(policy):
        def loss(kl):
            return policy.layer.weight.sum(), {"approx_kl": kl}

        return {"all": ParameterGroup(policy.layer.parameters(), loss)}

    policy = Weights(groups, names="")
    policy.layer = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(policy.layer.weight)
    policy.target = TargetNetwork(policy.layer, tau, every)
    return policy


def test_a_target_network_follows_the_new_weights_when_it_is_due():
    policy = with_target(tau=0.25, every=2)
    update = update_for(policy)
    seen = []
    for number in range(1, 5):
        step(update, number, batch=0.0)
        seen.append(policy.target.network.weight.item())
    assert seen == pytest.approx([0, -0.05, -0.05, 0.75 * -0.05 + 0.25 * -0.4])


def test_past_the_kl_limit_nothing_moves():
    policy = with_target(tau=0.5, every=1)
    update = update_for(policy, "learner.target_kl=0.01")
    step(update, batch=0.0)
    before = moments(update, "layer.weight")
    step(update, batch=0.02)
    assert policy.layer.weight.item() == pytest.approx(-0.1)
    assert policy.target.network.weight.item() == pytest.approx(-0.05)
    assert moments(update, "layer.weight") == before


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (lambda policy: [[policy.a]], "b is in none of the parameter_groups"),
        (lambda policy: [[policy.a, policy.b], [policy.b]], "puts b in two groups, '0' and '1'"),
        (lambda policy: [[*policy.parameters(), nn.Parameter(torch.ones(1))]], "does not hold"),
    ],
)
def test_each_trained_weight_must_be_in_exactly_one_group(members, message):
    def groups(policy):
        return {str(i): ParameterGroup(own, policy.loss) for i, own in enumerate(members(policy))}

    with pytest.raises(ConfigError, match=message):
        update_for(Weights(groups))


def test_a_frozen_weight_needs_no_group_and_an_empty_group_is_left_out():
    policy = Weights(apart())
    policy.b.requires_grad_(False)
    step(update_for(policy))
    assert policy.values() == pytest.approx([-0.1, 0])


class SACWithLoss(SAC):
    def loss(self, batch):
        return self.critic_loss(batch)


def test_a_loss_that_no_group_uses_is_refused():
    with pytest.raises(
        ConfigError, match=r"SACWithLoss\.loss\. Override critic_loss or actor_loss"
    ):
        Rig(*toy_sac("Drift"), f"policy.type={__name__}.SACWithLoss")


def test_a_policy_without_any_loss_is_refused():
    with pytest.raises(ConfigError, match=r"Weights needs a loss\(batch\)"):
        step(update_for(Weights(Policy.parameter_groups)))
