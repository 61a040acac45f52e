import pytest
import torch
from torch import nn

from pipeline.errors import ConfigError
from tests.support.rig import Rig, toy

STACK = "env.wrappers=[{_target_:gymnasium.wrappers.FrameStackObservation,stack_size:4}]"


class Doubler(nn.Module):
    def __init__(self, observation_space, width):
        super().__init__()
        self.layer = nn.Linear(observation_space.shape[0], width)

    def forward(self, obs):
        return 2 * self.layer(obs)


def layers(model, kind):
    return [module for module in model.modules() if isinstance(module, kind)]


def test_the_reference_network():
    with Rig("experiment=ding_ant", "env_manager=base", "collector.env_num=1") as rig:
        shapes = [tuple(layer.weight.shape) for layer in layers(rig.model, nn.Linear)]
    assert shapes == [(128, 105), (128, 128), (64, 128), (64, 64), (8, 64), (64, 64), (1, 64)]
    assert rig.model.actor.head.log_sigma.tolist() == [-0.5] * 8


@pytest.mark.parametrize("shared", [True, False])
def test_the_critics_loss_reaches_the_actors_encoder_only_when_shared(shared):
    with Rig(*toy("Drift"), f"model.share_encoder={shared}") as rig:
        rig.model.value(
            rig.model.actor.inputs(rig.envs.reset()), rig.model.actor.initial_hidden(4)
        ).sum().backward()
    assert (next(rig.model.actor.backbone.parameters()).grad is not None) == shared


@pytest.mark.parametrize(("sigma_type", "varies"), [("independent", False), ("conditioned", True)])
def test_sigma_can_depend_on_the_observation(sigma_type, varies):
    with Rig(*toy("Drift"), f"model.sigma_type={sigma_type}") as rig:
        distribution, _ = rig.model.actor.act(
            rig.model.actor.inputs(rig.envs.reset()), rig.model.actor.initial_hidden(4)
        )
    assert (len(distribution.entropy().unique()) > 1) == varies


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "axis"), [("[12,12,3]", 1), ("[3,12,12]", 2)])
def test_images_stay_bytes_and_are_learnt_through_a_cnn(shape, axis):
    overrides = *toy("BrightSide", shape=shape, axis=axis), "model.image_channel_list=[4,4]"
    with Rig(*overrides, "learner.learning_rate=3e-3", "max_env_step=1e5") as rig:
        rig.update(15)
    assert rig.rollout.obs["observation"].dtype == torch.uint8
    assert layers(rig.model, nn.Conv2d)[0].in_channels == 3
    assert rig.rollout.reward.mean() > 0.9


@pytest.mark.parametrize(("model", "count"), [("auto", 2), ("mlp", 0)])
def test_a_window_goes_through_a_gru_unless_the_user_names_mlp(model, count):
    with Rig(*toy("Drift"), STACK, f"model={model}", "model.share_encoder=false") as rig:
        rig.update()
    assert len(layers(rig.model, nn.GRU)) == count


def test_a_users_encoder_is_trained():
    with Rig(*toy("Drift"), f"model.encoder={{_target_:{__name__}.Doubler,width:5}}") as rig:
        weight = layers(rig.model, Doubler)[0].layer.weight
        before = weight.clone()
        rig.update()
    assert before.shape == (5, 3) and not torch.equal(weight, before)


def test_an_encoder_must_be_a_module():
    with pytest.raises(ConfigError, match=r"not a subclass of nn\.Module"):
        Rig(*toy("Drift"), "model.encoder={_target_:builtins.print}")


def test_cnn_refuses_an_env_without_images():
    with pytest.raises(ConfigError, match="model=cnn needs a uint8 image"):
        Rig(*toy("Drift"), "model=cnn")


def test_observations_are_normalised_by_feature_over_the_whole_run():
    with Rig(*toy("Counter", length=4, offset=1000)) as rig:
        rig.update(3)
    # The counter is seen at 0, 1, 2 and 3: mean 1.5, variance 1.25.
    expected = [(count - 1.5) / 1.25**0.5 for count in range(4)]
    assert rig.rollout.obs["observation"][:4, 0, 0].tolist() == pytest.approx(expected, abs=1e-4)
    assert rig.model.actor.normaliser.fields[0].moments.size == 96
