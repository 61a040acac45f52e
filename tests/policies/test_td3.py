from pathlib import Path

import pytest
import torch
from torch.nn.utils import parameters_to_vector

from pipeline.errors import ConfigError
from pipeline.policies import Transitions
from tests.support.rig import Rig, make_config, toy_td3, train


def two_samples(action=0.0):
    """The first has two steps and goes on. The second has one, which ends its episode."""
    obs = {"observation": torch.zeros(2, 3)}
    return Transitions(
        obs=obs,
        next_obs=obs,
        action=torch.full((2, 2), action),
        rewards=torch.tensor([[1.0, 2.0], [4.0, 0.0]]),
        steps=torch.tensor([2, 1]),
        terminated=torch.tensor([False, True]),
        weight=torch.ones(2),
        target=torch.zeros(2),
    )


def linear_policy(*overrides):
    with Rig(*toy_td3("Drift"), "model.encoder_hidden_size_list=[]", *overrides) as rig:
        return rig.learner.policy


@torch.no_grad()
def set_critics(critic):
    """Q₁ = 30 + 8 · action[0], and Q₂ = 10 + 8 · action[0]."""
    critic.weights[0].zero_()[:, 3] = 8
    critic.biases[0].copy_(torch.tensor([30.0, 10.0]).view(2, 1, 1))


@pytest.mark.parametrize(
    ("action", "draw", "noisy_action"),
    [(0.25, 1, 0.45), (0.25, -9, -0.25), (0.75, 2, 1)],
    ids=["plain", "noise clipped", "action clipped"],
)
def test_a_target_takes_the_lower_target_critic_at_the_target_actors_noisy_action(
    action, draw, noisy_action, monkeypatch
):
    policy = linear_policy("policy.discount_factor=0.5")
    set_critics(policy.target.network.critic)
    policy.target.network.actor.head.output.bias.copy_(torch.tensor(action).atanh())
    monkeypatch.setattr(torch, "randn_like", lambda like: torch.full_like(like, draw))
    expected = [1 + 0.5 * 2 + 0.25 * (10 + 8 * noisy_action), 4]
    assert policy.targets(two_samples()).tolist() == pytest.approx(expected)


def test_both_critics_learn_from_the_action_as_played_and_the_actor_from_the_first():
    policy = linear_policy()
    set_critics(policy.model.critic)
    assert policy.critic_loss(two_samples(action=1.3))[0] == 0.5 * (38**2 + 18**2)
    assert policy.actor_loss(two_samples())[0] == -30


def test_an_actor_that_has_saturated_its_tanh_is_pulled_back():
    policy = linear_policy()
    bias = policy.model.actor.head.output.bias
    bias.data.copy_(torch.tensor([22.5, -12.5]))
    [slope] = torch.autograd.grad(policy.actor_loss(two_samples())[0], bias)
    assert slope.tolist() == pytest.approx([20, -10])


def test_the_actor_and_the_targets_stand_still_between_the_actors_updates():
    with Rig(*toy_td3("Drift"), "policy.actor_update_freq=3") as rig:
        policy = rig.learner.policy
        networks = {"critic": rig.model.critic, "actor": rig.model.actor, "target": policy.target}
        history = []

        def record():
            now = {name: parameters_to_vector(net.parameters()) for name, net in networks.items()}
            history.append(now)

        record()
        policy.after_step = record
        rig.update(3)  # the first fills the replay, and each other makes four steps

    def steps_that_moved(name):
        steps = range(1, len(history))
        return [i for i in steps if not torch.equal(history[i][name], history[i - 1][name])]

    assert steps_that_moved("critic") == [1, 2, 3, 4, 5, 6, 7, 8]
    assert steps_that_moved("actor") == steps_that_moved("target") == [3, 6]


def test_what_td3_cannot_do_is_refused():
    with pytest.raises(ConfigError, match="policy=td3 needs continuous actions"):
        train(Path("run"), *toy_td3("Counter"))
    with pytest.raises(ConfigError, match="model=recurrent"):
        make_config("policy=td3", "model=recurrent")
