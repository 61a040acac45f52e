"""The manual's tables of metrics and of what works with what say what the code does."""

import contextlib
import math
import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from pipeline.config.compose import compose
from pipeline.config.parts import policy_names
from pipeline.errors import PacelineError
from pipeline.evaluators.episodes import Episode, Episodes
from pipeline.evaluators.evaluator import Score
from pipeline.evaluators.report import score_row
from tests.support.rig import ROOT, Rig, make_config, metrics, train

VECTOR = spaces.Box(-1, 1, (2,))
CHOICE = spaces.Discrete(2)
SPACES = {
    "vector": VECTOR,
    "unbounded": spaces.Box(-np.inf, np.inf, (2,)),
    "choice": CHOICE,
    "choices": spaces.Dict(several=spaces.MultiDiscrete([2, 3]), bits=spaces.MultiBinary(2)),
    "hybrid": spaces.Dict(move=CHOICE, size=VECTOR),
    "image": spaces.Box(0, 255, (8, 8, 3), np.uint8),
    "window": spaces.Box(-1, 1, (3, 2)),
    "nested": spaces.Dict(seen=VECTOR, hidden=spaces.Tuple([VECTOR, CHOICE])),
    "goals": spaces.Dict(achieved_goal=VECTOR, desired_goal=VECTOR),
}


class AnySpaces(gymnasium.Env):
    """Episodes of three steps. The faults make it cause the metrics that few runs have."""

    counter_names = ("NAME",)

    def __init__(self, observations="vector", actions="choice", masks=False, faults=False):
        self.observation_space = SPACES[observations]
        self.action_space = SPACES[actions]
        self.info = {"action_mask": np.ones(2, bool)} if masks else {}
        self.faults = faults
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), dict(self.info)

    def step(self, action):
        self.steps += 1
        info = self.info | {"counters": {"NAME": 1}}
        if self.steps % 2:
            info["KEY"] = 1.0
        elif self.faults:
            info["KEY"] = math.nan
        has_failed = self.faults and self.steps == 17
        if has_failed:
            info["simulation_failed"] = True
        reward = 1e6 if self.faults and self.steps == 14 else 1.0
        return self.observation_space.sample(), reward, self.steps % 3 == 0, has_failed, info

    def compute_reward(self, achieved_goal, desired_goal, info):
        return 1.0


gymnasium.register("ManualSpaces-v0", AnySpaces)


def tiny(policy, collector=None):
    """Overrides for a tiny run of the policy, on spaces that it takes."""
    is_continuous = policy in ("sac", "td3")
    overrides = [
        "env=gym",
        f"policy={policy}",
        "env.id=ManualSpaces-v0",
        f"+env.kwargs.actions={'vector' if is_continuous else 'choice'}",
        "env_manager=base",
        "collector.env_num=2",
        "learner.batch_size=8",
        "model.encoder_hidden_size_list=[4]",
    ]
    if policy in ("dqn", "sac", "td3"):
        overrides += ["learner.replay_buffer_size=200", "learner.random_collect_size=8"]
        overrides += ["learner.replay_ratio=1"]
    else:
        overrides += ["learner.epoch_per_collect=1"]
    by_episodes = collector == "collector=episode" or (policy == "pg" and collector is None)
    return [*overrides, "collector.n_episode=8" if by_episodes else "collector.n_sample=24"]


def table_rows(page):
    """The cells of each table row of a page, with links reduced to their text."""
    text = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", (ROOT / "docs" / page).read_text())
    lines = [line for line in text.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def glossary():
    """Each key of the glossary, with the algorithms that log it, if it names any."""
    logged_by = {}
    for keys, *cells in table_rows("metrics.md"):
        if re.fullmatch(r"`[^`]+`(, `[^`]+`)*", keys):
            policies = cells[0].lower().split(", ") if len(cells) == 2 else None
            logged_by |= dict.fromkeys(re.findall(r"`(.*?)`", keys), policies)
    return logged_by


def keys_of_the_fullest_score():
    played = [Episode(1.0, 1, {"KEY": 1.0}, cut=True), Episode(1.0, 1, {}, failed=True)]
    episodes = Episodes(played)
    metric = episodes.metric("KEY")
    score = Score(episodes, metric, sampled=True, greedy=episodes, fresh=episodes)
    score = score._replace(against_past=0.0, rating=0.0)
    return set(score_row(score, "KEY"))


@pytest.mark.parametrize("policy", policy_names())
def test_the_glossary_has_just_the_keys_that_are_logged(policy):
    short = ["max_env_step=72", "evaluator.n_episode=2", "evaluator.env_num=1", "loggers=[]"]
    train(Path("run"), *tiny(policy), *short, "env.info_keys=[KEY]", "+env.kwargs.faults=true")
    logged = {key for row in metrics("run") for key in row} | keys_of_the_fullest_score()
    documented = {
        key
        for key, policies in glossary().items()
        if policies is None or policies == ["all"] or policy in policies
    }
    # `metrics` drops the time. No evaluation fails here, and only a MujocoTask has reward terms.
    assert logged == documented - {"wall_seconds", "eval_failed", "train_info/reward/NAME"}


def test_the_glossary_has_the_keys_of_a_reward_model():
    with Rig(*tiny("ppo")) as plain, Rig(*tiny("ppo"), "reward_model=rnd") as curious:
        added = curious.update().keys() - plain.update().keys()
    assert added == {key for key, by in glossary().items() if by and "reward model" in by[0]}


HEADER, *COMPATIBILITY = table_rows("compatibility.md")
DESCRIBED_ROWS = {  # any other row is named by its override
    "Discrete": ["+env.kwargs.actions=choice"],
    "MultiDiscrete or MultiBinary": ["+env.kwargs.actions=choices"],
    "Box with two bounds": ["+env.kwargs.actions=vector"],
    "Box without bounds": ["+env.kwargs.actions=unbounded"],
    "Discrete and Box together": ["+env.kwargs.actions=hybrid"],
    "Masks": ["+env.kwargs.actions=choice", "+env.kwargs.masks=true"],
    "Vector": [],
    "Discrete number": ["+env.kwargs.observations=choice"],
    "Image": ["+env.kwargs.observations=image"],
    "Window of rows": ["+env.kwargs.observations=window"],
    "Dict or Tuple": ["+env.kwargs.observations=nested"],
    "runner=serial": [],
    "learner.her=true": ["learner.her=true", "+env.kwargs.observations=goals"],
    "model=mlp": ["model.type=mlp"],  # composing each choice of groups is what takes time here
    "model=cnn": ["model.type=cnn", "+env.kwargs.observations=image"],
    "model.actor_keys": ["model.actor_keys=[seen]", "+env.kwargs.observations=nested"],
    "model.critic_keys": ["model.critic_keys=[hidden]", "+env.kwargs.observations=nested"],
}


def begin_a_run(policy, feature):
    """Pass the checks of a new run, and make one update in this process."""
    if feature == "Several":
        overrides = [
            "env=pettingzoo",
            "env.id=mpe2.simple_v3",
            "env_manager=base",
            "max_env_step=1",
        ]
        assert compose(
            [*overrides, f"policy={policy}"]
        ).config.env.agents  # tests/games trains them
        return
    collector = feature if feature.startswith("collector=") else None
    config = make_config(*tiny(policy, collector), *DESCRIBED_ROWS.get(feature, [feature]))
    with Rig(config=config) as rig:
        config.policy_class.check_env(rig.factory.layout)
        rig.model.check_env(config, rig.factory.layout)
        if feature == "learner.compile=true":  # tests/compiler waits for the C++ compiler
            assert rig.learner.is_compiled
        else:
            assert rig.update()["minibatches"] > 0


def test_every_algorithm_has_a_column():
    assert sorted(name.lower() for name in HEADER[2:]) == sorted(policy_names())


@pytest.mark.slow
@pytest.mark.parametrize("row", COMPATIBILITY, ids=lambda row: row[1].strip("`"))
def test_just_the_combinations_marked_no_are_refused(row):
    for name, answer in zip(HEADER[2:], row[2:], strict=True):
        assert answer in ("yes", "no")
        with contextlib.nullcontext() if answer == "yes" else pytest.raises(PacelineError):
            begin_a_run(name.lower(), row[1].strip("`"))
