"""A user's code gives what it would give eagerly: compiled, or else eagerly with one line."""

import dataclasses
import random
import types

import numpy as np
import pytest
import torch
from torch import nn

from pipeline.collectors import SampleCollector
from pipeline.compiler.function import CompiledFunction
from pipeline.learners import EpochLearner
from pipeline.models import Architecture
from pipeline.policies import PPO
from pipeline.rl import losses
from tests.support.compiling import assert_as_eager, trained
from tests.support.rig import toy

BASE = toy("Drift")
SETTINGS = types.SimpleNamespace(weight=0.0)
WEIGHT = 0.0


def own(section, kind):
    return f"{section}.type={__name__}.{kind.__name__}"


def schedule():
    value = 0.0

    def move(to=None):
        nonlocal value
        value = value if to is None else to
        return value

    return move


closure = schedule()


class Weighted(PPO):
    """Adds `self.extra(...)` times the entropy to PPO's loss."""

    def loss(self, batch):
        loss, stats = super().loss(batch)
        extra = self.extra(batch) * stats["entropy"]
        return loss + extra, stats | {"extra": extra}


class Schedules(Weighted):
    shared = 0.0

    def before_update(self, env_steps):
        global WEIGHT
        share = env_steps / 100
        WEIGHT = share
        Schedules.shared = 2 * share
        closure(3 * share)
        self.own = 4 * share
        self.tensor = torch.tensor(5 * share)
        self.config = dataclasses.replace(self.config, value_weight=1 + share)
        self.is_late = env_steps >= 64

    def extra(self, batch):
        total = WEIGHT + self.shared + closure() + self.own + self.tensor
        return total if self.is_late else -total


class CountsInABuffer(Weighted):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.register_buffer("count", torch.zeros(()))

    def after_step(self):
        self.count += 1

    def extra(self, batch):
        self.count += 0.5
        return self.count * torch.randn(())


class ChangesInTargets(Weighted):
    epochs = 0

    def targets(self, rollout):
        self.recompute_adv = True
        self.epochs += 1
        return super().targets(rollout)

    def extra(self, batch):
        return self.epochs


class CountsInAfterStep(Weighted):
    def before_update(self, env_steps):
        SETTINGS.weight = 0.0

    def after_step(self):
        SETTINGS.weight += 1

    def extra(self, batch):
        return SETTINGS.weight


class ReplacesItsConfigInAfterStep(PPO):
    def after_step(self):
        self.config = dataclasses.replace(self.config, value_weight=self.config.value_weight + 1)


class ReadsAValue(Weighted):
    def extra(self, batch):
        return batch.returns.mean().item()


class OwnStep(EpochLearner):
    def _step(self, inputs, learning_rate):
        self.policy.config = dataclasses.replace(self.policy.config, value_weight=self.steps)
        return super()._step(inputs, learning_rate)


class OwnTrain(EpochLearner):
    def train(self, rollout, env_steps):
        self.policy.config = dataclasses.replace(self.policy.config, value_weight=self.steps)
        return super().train(rollout, env_steps)


class OwnActing(SampleCollector):
    def _act(self, raw, hidden, stage):
        outputs, action, hidden = super()._act(raw, hidden, stage)
        return outputs, action + int(self.envs.steps.sum()) / 100, hidden


class Layers(nn.Module):
    output_size = 8

    def __init__(self, inner):
        super().__init__()
        self.inner = inner
        self.linear = nn.Linear(inner.output_size, 8, bias=False)
        self.gru = nn.GRU(4, 4, batch_first=True)
        self.lstm = nn.LSTM(4, 4, batch_first=True)
        self.attention = nn.MultiheadAttention(4, 2, bias=False, batch_first=True)
        self.norm = nn.BatchNorm1d(8)
        self.dropout = nn.Dropout(0.1)

    def forward(self, obs):
        tokens = self.dropout(self.norm(self.linear(self.inner(obs)))).view(-1, 2, 4)
        tokens = tokens + self.gru(tokens)[0] + self.lstm(tokens)[0]
        return (tokens + self.attention(tokens, tokens, tokens)[0]).flatten(1)


class OwnEncoder(Architecture):
    def encoder(self, layer_norm):
        return Layers(super().encoder(layer_norm))


@pytest.mark.parametrize(
    ("section", "kind", "obstacle"),
    [
        ("policy", Schedules, None),
        ("policy", CountsInABuffer, None),
        ("policy", ChangesInTargets, None),
        ("policy", CountsInAfterStep, "after_step changes a Python value"),
        ("policy", ReplacesItsConfigInAfterStep, "after_step changes a Python value"),
        ("policy", ReadsAValue, "item()"),
        ("learner", OwnTrain, None),
        ("learner", OwnStep, "OwnStep overrides a private method"),
        ("collector", OwnActing, None),
        ("model", OwnEncoder, None),
    ],
)
def test_an_own_part_learns_as_it_does_eagerly(section, kind, obstacle, capsys):
    rig = assert_as_eager(*BASE, own(section, kind))
    lines = [line for line in capsys.readouterr().err.splitlines() if "without compiling" in line]
    if obstacle is None:
        assert rig.learner.is_compiled, lines
    else:
        [line] = lines
        assert obstacle in line


def test_what_a_callback_changes_in_a_built_in_policy_takes_effect():
    def meddle(rig):
        policy = rig.learner.policy
        if rig.env_steps == 32:
            policy.config = dataclasses.replace(policy.config, entropy_weight=5.0)
        if rig.env_steps == 64:
            layer = next(item for item in rig.model.actor.modules() if isinstance(item, nn.Linear))
            layer.register_forward_hook(lambda _, __, output: output * rig.env_steps / 50)

    assert assert_as_eager(*BASE, before_update=meddle).learner.is_compiled


def test_a_patched_function_is_recorded_for_each_update(monkeypatch):
    original = losses.clipped_surrogate
    monkeypatch.setattr(losses, "clipped_surrogate", lambda *args: original(*args) * closure())
    rig = assert_as_eager(*BASE, before_update=lambda rig: closure(rig.env_steps / 10))
    assert rig.learner.is_compiled


def test_auto_leaves_a_users_policy_eager_if_its_updates_are_short(capsys):
    rig = trained(*BASE, own("policy", Schedules), "max_env_step=100_000")
    assert not rig.learner.is_compiled
    assert capsys.readouterr().err.count("too few steps") == 1


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, grad):
        return grad * 2


class DoubledInNumpy(Doubled):
    @staticmethod
    def backward(context, grad):
        return torch.from_numpy(grad.numpy() * 2)


def through(function, x):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function.apply(x).square().sum(), x)[0]


def in_inference_mode(x):
    with torch.inference_mode():
        return x.to(torch.float64) * 2


def seeding(x):
    torch.manual_seed(3)
    return x + torch.randn(4)


def functions():
    """Return new functions of four numbers, and whether each can be compiled."""
    counter = iter(range(1000))
    kept = []
    norm = nn.BatchNorm1d(2).requires_grad_(False)
    generator = torch.Generator().manual_seed(0)
    rng = np.random.default_rng(0)
    return {
        "autograd.Function": (lambda x: through(Doubled, x), True),
        "batch norm": (lambda x: norm(x.view(2, 2)) + norm.running_mean, True),
        "own generator": (lambda x: torch.poisson(x.abs() * 50, generator), True),
        "constant": (lambda x: x * torch.tensor([1.0, 2, 3, 4]), True),
        "NumPy in backward": (lambda x: through(DoubledInNumpy, x), False),
        "list of tensors": (lambda x: torch.tensor([x[0], x[1]]), False),
        "legacy constructor": (lambda x: torch.FloatTensor([x[0], x[1]]), False),
        "inference mode": (in_inference_mode, False),
        "hidden counter": (lambda x: x * next(counter), False),
        "NumPy noise": (lambda x: x * np.random.rand(), False),
        "NumPy generator": (lambda x: x * torch.from_numpy(rng.random(4)), False),
        "random": (lambda x: x * random.random(), False),
        "seeding": (seeding, False),
        "if": (lambda x: x if x.sum() > 0 else -x, False),
        "mask": (lambda x: x[x > 0].sum(), False),
        "kept tensor": (lambda x: (kept.append(x * 2), sum(kept))[1], False),
        "sparse": (lambda x: x.to_sparse().to_dense(), False),
        "complex": (lambda x: torch.complex(x, x).conj().imag * 1, False),
        "resize": (lambda x: x.clone().resize_(4000).fill_(1), False),
    }


@pytest.mark.parametrize("name", functions())
def test_a_function_is_never_frozen(name):
    def results(function):
        random.seed(0)
        np.random.seed(0)
        torch.manual_seed(0)
        return [function(x) for x in torch.randn(6, 4)]

    function, compiles = functions()[name]
    compiled = CompiledFunction(function, nn.Module(), enabled=True)
    torch.testing.assert_close(results(compiled), results(functions()[name][0]))
    assert compiled.enabled == compiles, compiled.obstacle


def test_freezing_a_parameter_takes_effect():
    layer = nn.Linear(1, 1)

    def gradients(x):
        trained = [parameter for parameter in layer.parameters() if parameter.requires_grad]
        return torch.autograd.grad(layer(x).sum(), trained)

    compiled = CompiledFunction(gradients, layer, enabled=True)
    assert [len(compiled(torch.ones(1))) for _ in range(3)] == [2, 2, 2]
    layer.bias.requires_grad_(False)
    compiled.recheck()
    assert len(compiled(torch.ones(1))) == 1
