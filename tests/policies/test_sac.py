import copy
import math
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

import pipeline
from pipeline.config.compose import compose
from pipeline.errors import ConfigError
from pipeline.learners.update import Due
from pipeline.models import SquashedGaussian
from pipeline.models.compute import bfloat16_allowed
from pipeline.policies import SAC
from pipeline.rl.data import Transitions
from tests.support.rig import (
    Rig,
    checkpoint,
    interrupted,
    metrics,
    resume,
    same_weights,
    toy_sac,
    train,
)

RUN = Path("run")


def batch_of(**columns):
    obs = {"observation": torch.zeros(2, 3)}
    rewards, ones = torch.tensor([[1.0, 2.0], [4.0, 0.0]]), torch.ones(2)
    ends = torch.tensor([2, 1]), torch.tensor([False, True])
    return Transitions(obs, obs, torch.zeros(2, 2), rewards, *ends, ones, **columns)


def test_the_density_is_that_of_a_normal_through_tanh_where_there_are_bounds():
    mean, sigma = torch.tensor([[0.3, 2.0]]), torch.tensor([[0.5, 1.5]])
    ours = SquashedGaussian(mean, sigma.log(), torch.tensor([True, False]))
    bounded = TransformedDistribution(Normal(0.3, 0.5), TanhTransform())
    action, log_prob = ours.sample_with_log_prob()
    expected = float(bounded.log_prob(action[0, 0]) + Normal(2.0, 1.5).log_prob(action[0, 1]))
    assert [log_prob.item(), ours.log_prob(action).item()] == pytest.approx(
        [expected] * 2, abs=1e-4
    )
    assert ours.mode()[0].tolist() == pytest.approx([math.tanh(0.3), 2.0])


def test_a_target_takes_the_lower_critic_less_the_log_probability_unless_terminated(monkeypatch):
    sample = torch.zeros(2, 2), torch.tensor([-3.0, -3.0])
    monkeypatch.setattr(SquashedGaussian, "sample_with_log_prob", lambda self: sample)
    with (
        Rig(*toy_sac("Drift"), "policy.discount_factor=0.5", "policy.alpha=2") as rig,
        torch.no_grad(),
    ):
        critics = rig.learner.policy.target_critic.network
        critics.weights[-1].zero_()
        critics.biases[-1].copy_(torch.tensor([30.0, 10.0]).view(2, 1, 1))
        targets = rig.learner.policy.targets(batch_of())
    assert targets.tolist() == pytest.approx([1 + 0.5 * 2 + 0.25 * (10 + 2 * 3), 4])


@pytest.mark.parametrize(
    ("group", "expected"), [("critic", {"critic"}), ("actor", {"actor", "log_alpha"})]
)
def test_each_loss_moves_only_its_own_weights(group, expected):
    with Rig(*toy_sac("Drift")) as rig:
        policy = rig.learner.policy
    before = copy.deepcopy(policy.state_dict())
    batch = batch_of(target=torch.ones(2))._replace(obs={"observation": torch.ones(2, 3)})
    rig.learner._update(batch, torch.tensor(0.1), Due(groups=(group,), targets=()))
    moved = [key for key, now in policy.state_dict().items() if not torch.equal(now, before[key])]
    assert {key.removeprefix("model.").split(".")[0] for key in moved} == expected


def test_the_temperature_falls_while_the_entropy_is_above_its_target():
    with Rig(*toy_sac("Drift")) as rig:
        policy = rig.learner.policy
    loss, stats = policy.actor_loss(batch_of())
    [slope] = torch.autograd.grad(loss, policy.log_alpha)
    assert slope == pytest.approx(stats["entropy"] + 2)


def test_critics_in_bfloat16_keep_large_values_and_nearly_the_plain_gradient():
    with Rig(*toy_sac("Drift"), "model.encoder_hidden_size_list=[64,64]") as rig:
        critics = rig.model.critic
    critics.biases[-1].data.fill_(1001)
    torch.manual_seed(0)
    inputs, results = ({"observation": torch.randn(256, 3)}, torch.randn(256, 2)), []
    for wanted in (False, True):
        with bfloat16_allowed(wanted):
            values = critics(*inputs)
            parts = torch.autograd.grad(values.sum(), list(critics.weights))
        results.append((values, torch.cat([part.flatten() for part in parts])))
    plain, rounded = results
    torch.testing.assert_close(rounded[0], plain[0], rtol=0, atol=0.02)
    assert torch.cosine_similarity(rounded[1], plain[1], dim=0) > 0.995


def test_a_categorical_target_has_the_lower_critics_mean_even_beyond_the_atoms(monkeypatch):
    sample = torch.zeros(2, 2), torch.tensor([-3.0, -3.0])
    monkeypatch.setattr(SquashedGaussian, "sample_with_log_prob", lambda self: sample)
    options = "policy.discount_factor=0.5", "policy.alpha=2", "policy.n_atom=3"
    with Rig(*toy_sac("Drift"), *options) as rig, torch.no_grad():
        policy = rig.learner.policy
        over_three_atoms = torch.tensor([[[0.1, 0.1, 0.8]], [[0.6, 0.2, 0.2]]])  # -1, 0 and 1
        policy.target_critic.network.biases[-1].copy_(over_three_atoms.log())
        targets = policy.targets(batch_of())
    atoms = policy.model.critic.atoms
    gain = 1 + 0.5 * 2 + 0.25 * 2 * 3
    assert atoms[[0, -1]].tolist() == pytest.approx([-1, 1.25 * 4])
    assert targets.sum(1).tolist() == pytest.approx([1, 1])
    assert (targets @ atoms).tolist() == pytest.approx([gain + 0.25 * -0.4, 4])


class OwnLoss(SAC):
    def critic_loss(self, batch):
        return super().critic_loss(batch)


def test_atoms_are_refused_for_a_subclass_with_its_own_loss():
    with pytest.raises(ConfigError, match=r"policy\.n_atom=null"):
        train(RUN, *toy_sac("Drift"), "policy.n_atom=8", f"policy.type={__name__}.OwnLoss")


def test_a_subclass_with_its_own_loss_inherits_ants_recipe_but_for_the_atoms():
    Path("mine/policy").mkdir(parents=True)
    Path("mine/policy/own.yaml").write_text(f"type: {__name__}.OwnLoss")
    launch = compose(["env=ant", "policy=own"], "mine")
    assert launch.config.policy.n_atom is None
    assert launch.config.learner == compose(["env=ant", "policy=sac"]).config.learner
    assert "policy.n_atom is left out" in " ".join(launch.notes)


def test_a_run_whose_config_lacks_the_atoms_opens_and_init_from_names_them():
    train(RUN, *toy_sac("Drift"))
    for name in ("best", "last"):
        saved = checkpoint(RUN, name)
        del saved["config"]["policy"]["n_atom"], saved["config"]["policy"]["actor_update_freq"]
        torch.save(saved, RUN / "checkpoints" / f"{name}.pt")
    assert pipeline.load_agent(RUN).act(np.zeros(3, np.float32)).shape == (2,)
    with pytest.raises(ConfigError, match=r"trained with policy\.n_atom=null"):
        train(Path("next"), *toy_sac("Drift"), "policy.n_atom=8", f"init_from={RUN}")


@pytest.mark.slow
@pytest.mark.parametrize("n_atom", ["null", 64])
def test_it_learns_and_is_evaluated_and_exported(n_atom):
    options = "learner.learning_rate=0.005", "learner.replay_ratio=8", "policy.discount_factor=0.5"
    options += (f"policy.n_atom={n_atom}",)
    train(
        RUN, *toy_sac("Drift"), *options, "model.encoder_hidden_size_list=[32]", "max_env_step=1500"
    )
    agent, obs = pipeline.load_agent(RUN, "last"), np.float32([[1.5, -1.5, 0], [0, 0, 0]])
    assert agent.act(obs[0])[0] < -0.5 and agent.act(obs[0])[1] > 0.5  # back towards the origin
    assert agent.value(obs[0]) < agent.value(obs[1]) - 1
    assert metrics(RUN, "alpha")[-1]["alpha"] < 0.2
    assert len(pipeline.evaluate(RUN, agent="sampled", n_episode=2)["returns"]) == 2
    pipeline.export(RUN, "agent.onnx", "last")
    [actions] = onnxruntime.InferenceSession("agent.onnx").run(["action"], {"observation": obs})
    np.testing.assert_allclose(actions, agent.act(obs), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        ["runner=parallel"],
        ["learner.priority=true", "policy.nstep=3"],
        ["policy.n_atom=16", "policy.actor_update_freq=2", "learner.priority=true"],
    ],
)
def test_it_resumes_exactly_with_dict_observations_on_the_batched_manager(options):
    overrides = *toy_sac("Slider", manager="batched", module="robots"), *options
    overrides += ("max_env_step=192",)
    train(Path("whole"), *overrides)
    interrupted(RUN, 3, *overrides)
    resume(RUN)
    assert same_weights("whole", RUN)


def test_discrete_actions_are_refused():
    with pytest.raises(ConfigError, match=r"policy=sac needs continuous actions.*Discrete\(2\)"):
        train(RUN, "env=cartpole", "policy=sac")
