"""Recording datasets with `evaluate`, cloning them, and fine-tuning the clone."""

import json
import sys
from pathlib import Path
from unittest import mock

import gymnasium as gym
import minari
import numpy as np
import pytest
import torch
from minari.data_collector import EpisodeBuffer

import pipeline
from pipeline.config.compose import compose
from pipeline.errors import ConfigError
from pipeline.imitation import cloner, demonstrations
from pipeline.imitation.store import new_dataset
from pipeline.spaces.layout import Layout
from tests.support.commands import Mixed, call
from tests.support.rig import checkpoint, metrics, same_weights

pytestmark = pytest.mark.slow

SMALL = ["env_manager=base", "model.encoder_hidden_size_list=[16]", "evaluator.n_episode=2"]
COPY = ["env.id=tests.support.copying:Copy-v0", *SMALL]
QUICK = {"batch_size": 32, "learning_rate": 0.02, "max_epoch": 4}


@pytest.fixture(autouse=True)
def _own_store_and_short_epochs(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "store"))
    monkeypatch.setattr(cloner, "_FEWEST_MINIBATCHES", 30)


def demonstrate(dataset_id="shown-v0", episodes=20, spoil=lambda obs, actions: None):
    """Write what a perfect player of `Copy-v0` does: its observation, in the action's bounds."""
    env = gym.make("tests.support.copying:Copy-v0")
    rng = np.random.default_rng(0)
    with new_dataset(dataset_id, Layout(env.observation_space, env.action_space), "") as storage:
        for _ in range(episodes):
            obs = rng.uniform(-1, 1, (11, 1)).astype("f4")
            actions = 15 + 5 * obs[:-1]
            spoil(obs, actions)
            flags = {"terminations": [False] * 10, "truncations": [False] * 9 + [True]}
            episode = EpisodeBuffer(observations=obs, actions=actions, rewards=[1.0] * 10, **flags)
            storage.update_episodes([episode])


def clone(*overrides, out="clone", data="shown-v0", **options):
    return pipeline.imitate(overrides or COPY, data=data, out=out, **QUICK | options)


@pytest.mark.parametrize("policy", ["ppo", "sac", "td3"])
def test_a_clone_does_what_it_was_shown(policy):
    demonstrate()
    summary = clone(*COPY, f"policy={policy}")
    assert summary["dataset_return"] == pytest.approx(10) and summary["best_return"] > 9
    assert pipeline.load_agent("clone").act(np.float32([0.4])) == pytest.approx([17], abs=0.4)
    losses = [row["held_out_loss"] for row in metrics("clone", "epoch")]
    assert summary["held_out_loss"] == min(losses)


def test_the_commands_record_what_they_score_and_clone_every_kind_of_space(capsys):
    env = "env.id=tests.support.commands:Mixed-v0"
    call("evaluate", env, "agent=random", "n_episode=3", "dataset=my/mixed-v0", "out=score.json")
    score = json.loads(Path("score.json").read_text())
    episodes = list(minari.load_dataset("my/mixed-v0"))
    assert [len(episode) for episode in episodes] == score["lengths"]
    assert [episode.rewards.sum() for episode in episodes] == pytest.approx(score["returns"])
    assert episodes[0].observations["screen"].shape == (len(episodes[0]) + 1, 8, 8, 3)

    options = "data=my/mixed-v0", "out=clone", "batch_size=8", "patience=1", "learning_rate=0.01"
    call("imitate", env, *SMALL, "model.image_channel_list=null", *options)
    assert "The clone's return is" in capsys.readouterr().out
    # Random actions can only be learnt by heart, and the held-out episode shows that.
    rows = metrics("clone", "epoch")
    assert rows[-1]["train_loss"] < rows[0]["train_loss"]
    assert json.loads(Path("clone/summary.json").read_text())["stop_reason"] == "patience"
    assert not torch.equal(*(_head("clone", name) for name in ("best", "last")))


def test_actions_go_back_to_the_rows_that_gave_them():
    codec = Layout(Mixed().observation_space, Mixed().action_space).codec
    rows = np.float32([[-7, 3, -0.5, 0, 3], [2, 0, 1, 2, 1]])
    assert codec.encode(codec.for_batch(rows), 2).tolist() == rows.tolist()


@pytest.mark.parametrize("name", ["GateByMethod", "GateInInfo", "DependentGate"])
def test_masks_are_recorded_and_cloned_with(name):
    env = {"id": f"tests.support.masking_envs:{name}-v0"}
    pipeline.evaluate(None, env=env, agent="random", n_episode=4, dataset="gate-v0")
    assert not minari.load_dataset("gate-v0")[0].infos["action_mask"].all()
    assert clone(f"env.id={env['id']}", *SMALL, data="gate-v0", max_epoch=1)["best_return"] == 6


def test_a_large_dataset_is_read_in_bounded_chunks(monkeypatch):
    demonstrate()
    monkeypatch.setattr(demonstrations, "_CHUNK_BYTES", 12 * 25)  # 25 steps
    env = gym.make("tests.support.copying:Copy-v0")
    data = demonstrations.Demonstrations(
        "shown-v0", Layout(env.observation_space, env.action_space), "Copy-v0"
    )
    assert [len(chunk.action) for chunk in data.chunks(range(7))] == [30, 30, 10]
    assert not data._kept


def test_a_compiled_run_resumes_exactly():
    demonstrate()
    overrides = *COPY, "learner.compile=true", "evaluator.enabled=false"
    assert clone(*overrides, out="whole")["compiled"]
    judge = cloner.Cloner._judge

    def interrupt(self, loss):
        judge(self, loss)
        if self._course.epochs == 3:
            raise KeyboardInterrupt

    with mock.patch.object(cloner.Cloner, "_judge", interrupt), pytest.raises(KeyboardInterrupt):
        clone(*overrides, out="parts")
    pipeline.imitate(resume="parts")
    assert same_weights("whole", "parts") and same_weights("whole", "parts", "best")
    assert metrics("whole") == metrics("parts")
    with pytest.raises(ConfigError, match="is a clone"):
        pipeline.train(["resume=parts"])


def _head(run_dir, name="last", part="actor.head.output.weight"):
    return checkpoint(run_dir, name)["model"][part]


@pytest.mark.parametrize(
    "algorithm",
    [
        ["policy=ppo", "learner.epoch_per_collect=1"],
        ["policy=sac", "learner.replay_ratio=1", "learner.random_collect_size=0"],
    ],
)
def test_fine_tuning_holds_the_actor_until_the_critic_has_learnt(algorithm):
    demonstrate()
    sizes = "collector.env_num=2", "collector.n_sample=16", "learner.batch_size=16"
    clone(*COPY, *algorithm, *sizes, "evaluator.enabled=false", max_epoch=1)
    cloned = checkpoint("clone", "best")["model"]

    class Stop(pipeline.Callback):
        def on_update(self, run, row):
            if row["env_step"] == 48:
                run.stop()

    # Forty steps of the optimisers, of which the actor sits out thirteen.
    lines = ["init_from=clone", "max_env_step=640", "loggers=[]"]
    pipeline.train([*lines, "hydra.run.dir=parts"], callbacks=[Stop()])
    held = checkpoint("parts")["model"]
    changed = {key.partition(".")[0] for key in held if not torch.equal(held[key], cloned[key])}
    assert "critic" in changed and "actor" not in changed
    pipeline.train(["resume=parts"])
    pipeline.train([*lines, "hydra.run.dir=whole"])
    assert same_weights("whole", "parts")
    assert not torch.equal(_head("whole"), _head("clone", "best"))


def test_fine_tuning_leaves_a_clones_batch_norms_alone():
    demonstrate()
    sizes = "collector.env_num=2", "collector.n_sample=16", "learner.batch_size=16"
    encoder = "model.encoder={_target_:tests.support.copying.WithBatchNorm}"
    clone(*COPY, *sizes, encoder, "evaluator.enabled=false", max_epoch=1)
    pipeline.train(["init_from=clone", "max_env_step=32", "hydra.run.dir=tuned"])
    tuned = checkpoint("tuned")["model"]
    means = [value for key, value in tuned.items() if key.endswith("running_mean")]
    assert means and not torch.cat(means).any()


def test_a_clone_for_hindsight_can_see_a_goal_that_its_dataset_never_varied():
    env = {"id": "tests.support.goal_envs:GoalLine-v0", "kwargs": {"continuous": True}}
    pipeline.evaluate(None, env=env, agent="random", n_episode=2, dataset="line-v0")
    overrides = f"env.id={env['id']}", "+env.kwargs.continuous=true", "policy=sac"
    clone(*overrides, *SMALL, "env.norm_obs=true", data="line-v0", max_epoch=1)
    agent = pipeline.load_agent("clone")
    assert agent._actor.normaliser.by_key()["desired_goal"].scale > 0
    with pytest.raises(ConfigError, match="critic is untrained"):
        agent.value(gym.make(env["id"]).reset()[0])


@pytest.mark.parametrize("key", [0, "arm/x"])
def test_a_key_that_minari_would_mangle_is_refused(key):
    choice = gym.spaces.Discrete(2)
    layout = Layout(gym.spaces.Dict({key: choice}), choice)
    with pytest.raises(ConfigError, match="cannot store"), new_dataset("keys-v0", layout, ""):
        pass


def test_a_recipe_for_beginners_is_adapted_unless_the_user_insists():
    demonstrate()
    clone(*COPY, "evaluator.enabled=false", max_epoch=1)
    assert compose(["env=hopper"]).config.policy.discount_ramp_env_steps
    config = compose(["env=hopper", "init_from=clone"]).config
    assert (config.policy.discount_ramp_env_steps, config.model.log_sigma_init) == (None, -1.2)
    config = compose(["env=hopper", "init_from=clone", "policy.discount_ramp_env_steps=5"]).config
    assert config.policy.discount_ramp_env_steps == 5


def test_what_cannot_be_cloned_is_refused_by_name():
    demonstrate()
    demonstrate("one-v0", episodes=1)
    demonstrate("nan-v0", spoil=lambda obs, actions: actions.fill(np.nan))
    demonstrate("inf-v0", spoil=lambda obs, actions: obs.fill(np.inf))
    rescale = "{_target_:gymnasium.wrappers.RescaleAction,min_action:0,max_action:1}"
    for overrides, data, reason in [
        (["env=pendulum"], "shown-v0", r"does not fit Pendulum-v1: observation is Box.*\(1,\)"),
        ([*COPY, f"env.wrappers=[{rescale}]"], "shown-v0", r"action is Box\(10"),
        ([*COPY, "model=recurrent"], "shown-v0", "model=recurrent"),
        (SMALL, "shown-v0", "Name the env"),
        (COPY, "other-v0", "no dataset 'other-v0'"),
        (COPY, "../shown-v0", "not a Minari id"),
        (COPY, "one-v0", "at least two episodes"),
        (COPY, "nan-v0", r"in episode \d+, action is nan"),
        (COPY, "inf-v0", "step 0 has NaN or infinity in observation"),
    ]:
        with pytest.raises(ConfigError, match=reason):
            clone(*overrides, data=data)
        assert not Path("clone").exists()
    with pytest.raises(ConfigError, match="exists"):
        demonstrate()


def test_the_env_that_a_dataset_names_is_never_imported(monkeypatch):
    demonstrate()
    Path("planted.py").write_text("")
    monkeypatch.syspath_prepend(".")
    path = Path("store/shown-v0/data/metadata.json")
    metadata = json.loads(path.read_text())
    metadata["env_spec"] = gym.envs.registration.EnvSpec("Planted-v0", "planted:Env").to_json()
    path.write_text(json.dumps(metadata))
    clone(max_epoch=1)
    del metadata["action_space"]
    path.write_text(json.dumps(metadata))
    with pytest.raises(ConfigError, match="does not state its spaces"):
        clone(out="other")
    assert "planted" not in sys.modules
