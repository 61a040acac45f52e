"""Trying a game before a run, with random valid actions: its spaces, masks, state and sides."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from pipeline.envs.episode_info import as_number
from pipeline.envs.findings import EnvFacts, Findings
from pipeline.envs.games.game import Game, Outcome
from pipeline.envs.games.sides import RandomPlay, arrange
from pipeline.envs.games.source import GameSource
from pipeline.envs.global_random import GlobalRandom
from pipeline.envs.managers.mask_survey import valid_action
from pipeline.envs.source import attributed_to
from pipeline.errors import EnvError
from pipeline.spaces.actions import ActionCodec
from pipeline.spaces.bounds import objections_to_bounds
from pipeline.spaces.game import ID_KEY, OWN_KEY, STATE_KEY, GameLayout, Roster, as_dict
from pipeline.spaces.layout import Layout, has_mask_key
from pipeline.spaces.masks import MaskShapes, mask_shapes, widened
from pipeline.spaces.notices import notices_of_text, objections_to_keys
from pipeline.spaces.observations import MASK_KEY

_MOST_EPISODES = 60
_MOST_STEPS = 2000
_STEPS_FOR_MASKS = 200
_STEPS_FOR_RARE_REWARDS = 10_000
_EPISODES_FOR_RARE_REWARDS = 1000
_EPISODES_OF_ONE_REWARD = 6  # after which agents that were always paid alike are one team


def survey_game(source: GameSource, name: str, on_step: Callable[[], None]) -> Findings:
    """Play with fixed seeds, so that every run of an env groups its agents alike."""
    config = source.config.agents
    assert config is not None
    with GlobalRandom(1).only(0):
        with attributed_to(name, "construction"):
            game = source.make_game()
        with contextlib.closing(game), attributed_to(name, "a trial with random actions"):
            trial = _Trial(game, source, on_step)
            play = trial.play()
            roster = trial.roster()
    groups, teams, notices = arrange(roster, play, config)
    objections = list(trial.objections)
    for agent in trial.agents:
        objections += objections_to_bounds(agent.codec)
        notices += notices_of_text(agent.space)
    layout = GameLayout(roster, groups, teams)
    return Findings(layout, EnvFacts(), tuple(notices), tuple(objections))


class _Agent:
    """What has been seen of the agents that have one pair of spaces."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self.declared = (observation_space, action_space)
        self.codec = ActionCodec(action_space)
        self.space = spaces.Dict({OWN_KEY: observation_space})
        if isinstance(observation_space, spaces.Dict):
            self.space = observation_space
        for key in {ID_KEY, STATE_KEY} & set(self.space.spaces):
            raise EnvError(f"An observation cannot have the key '{key}', which Paceline adds.")
        self._masks: MaskShapes = ()
        self._is_mask_in_info = False

    def sight(self, observation: dict, info: dict[str, Any]) -> object:
        """Take in one turn, and return its mask."""
        mask = observation.get(MASK_KEY)
        if mask is not None and not has_mask_key(self.space):  # as in PettingZoo's tutorial
            entry = (MASK_KEY, spaces.MultiBinary(np.shape(mask)))
            self.space = spaces.Dict([*self.space.items(), entry])
        if mask is None and MASK_KEY in info:
            mask = info[MASK_KEY]
            self._is_mask_in_info = True
        if mask is not None and (shapes := tuple(mask_shapes(mask))) != self._masks:
            self._masks = widened(self.codec, self._masks, shapes)
        return mask

    def layout(self, reads_info: bool) -> Layout:
        masks = self._masks
        if has_mask_key(self.space) and not masks:  # such agents have had no turn yet
            masks = tuple(mask_shapes(self.space[MASK_KEY].sample()))
        bare = Layout(self.space, self.codec.space)
        bare.ignores_info_mask = not reads_info
        return bare.with_masks(masks, in_info=self._is_mask_in_info)


class _Trial:
    def __init__(self, game: Game, source: GameSource, on_step: Callable[[], None]) -> None:
        assert source.config.agents is not None
        self._game = game
        self._on_step = on_step
        self._reads_info = source.config.use_info_mask
        self._episode_limit = source.spec.max_episode_steps or _MOST_STEPS
        self._is_central = source.config.agents.central_critic and len(game.names) > 1
        self._seeks_teams = source.config.agents.teams is None and len(game.names) > 1
        self._rng = np.random.default_rng(0)
        self._state_space: spaces.Space | None = None
        self._state_is_all_observations = True  # then reading it would only cost time
        self.objections: dict[str, None] = {}
        self.agents: list[_Agent] = []
        for name in game.names:
            declared = (game.env.observation_space(name), game.env.action_space(name))
            alike = [agent for agent in self.agents if agent.declared == declared]
            self.agents.append(alike[0] if alike else _Agent(*declared))

    def play(self) -> RandomPlay:
        if self._is_central:
            self._game.reset(seed=0)
            self._state_space = _state_space(self._game.env)
            self._game.reads_state = self._state_space is not None
        play = RandomPlay([], self._game.is_turn_based)
        self._play_round(play, _MOST_STEPS if self._seeks_teams else _STEPS_FOR_MASKS)
        while self._seeks_teams and not play.has_enough_events:
            steps_left = _STEPS_FOR_RARE_REWARDS - len(play.rewards)
            if not steps_left or len(play.episodes) >= _EPISODES_FOR_RARE_REWARDS:
                break
            self._play_round(play, min(steps_left, _MOST_STEPS))
        return play

    def roster(self) -> Roster:
        layouts = {agent: agent.layout(self._reads_info) for agent in self.agents}
        return Roster(
            names=tuple(map(str, self._game.names)),
            layouts=tuple(layouts[agent] for agent in self.agents),
            is_turn_based=self._game.is_turn_based,
            has_central_critic=self._is_central,
            state_space=None if self._state_is_all_observations else self._state_space,
        )

    def _play_round(self, play: RandomPlay, steps_left: int) -> None:
        """Add episodes to `play`. Stop early if all agents are plainly paid alike."""
        is_shared = True
        for count in range(1, _MOST_EPISODES + 1):
            rewards = self._episode(len(play.episodes), min(steps_left, self._episode_limit))
            play.episodes.append(rewards)
            steps_left -= len(rewards)
            returns = rewards.sum(axis=0)
            is_shared = is_shared and bool((returns == returns[0]).all())
            is_plain = is_shared and count >= _EPISODES_OF_ONE_REWARD and play.has_enough_events
            if is_plain or not steps_left:
                return

    def _episode(self, seed: int, most_steps: int) -> np.ndarray:
        """Return the rewards, as (steps, agents)."""
        outcome = self._game.reset(seed)
        if not outcome.acting:
            raise EnvError("No agent has a turn after the reset.")
        rewards: list[list[float]] = []
        while outcome.acting and len(rewards) < most_steps:
            self._on_step()
            self._compare_state(outcome)
            outcome = self._game.step({name: self._act(name, outcome) for name in outcome.acting})
            paid = [outcome.rewards.get(name, 0) for name in self._game.names]
            rewards.append([as_number(reward, "an agent's reward") for reward in paid])
        return np.nan_to_num(np.array(rewards, float), posinf=0, neginf=0)  # the run reports these

    def _act(self, name: object, outcome: Outcome) -> object:
        if name not in self._game.names:
            raise EnvError(f"{name!r} is not in the env's `possible_agents`.")
        if name not in outcome.observations:
            raise EnvError(f"{name} is in `agents`, but has no observation.")
        agent = self.agents[self._game.names.index(name)]
        observation = as_dict(outcome.observations[name])
        info = outcome.infos.get(name) or {}
        mask = agent.sight(observation, info if self._reads_info else {})
        self.objections |= dict.fromkeys(objections_to_keys(agent.space, observation))
        return agent.codec.for_each(valid_action(agent.codec, mask, self._rng))[0]

    def _compare_state(self, outcome: Outcome) -> None:
        if self._state_space is None or not self._state_is_all_observations:
            return
        parts: list[Any] = [outcome.observations.get(name) for name in self._game.names]
        are_arrays = all(isinstance(item, np.ndarray) for item in (*parts, outcome.state))
        self._state_is_all_observations = are_arrays and np.array_equal(
            np.concatenate(parts, axis=None), outcome.state
        )


def _state_space(env: Any) -> spaces.Space | None:
    """Return the space of `state()`, or None if the env has no such method."""
    if not callable(env.unwrapped.state):  # rock, paper, scissors keeps a dict under that name
        return None
    try:
        state = env.state()
    except NotImplementedError:
        return None
    if state is None:
        return None
    if isinstance(declared := getattr(env, "state_space", None), spaces.Space):
        return declared
    array = np.asarray(state)
    if array.dtype.kind not in "biuf":
        raise EnvError(
            "state() gives no array of numbers, so the env needs a `state_space`. Or set "
            "env.agents.central_critic=false."
        )
    if array.dtype == np.uint8:
        return spaces.Box(0, 255, array.shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, array.shape, np.float32)
