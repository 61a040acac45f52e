"""Stopping a run whose teams, as random play showed them, turn out to hold opponents."""

from typing import Any

from pipeline.config.schema import AgentsConfig
from pipeline.envs.games.sides import contradicting_teams
from pipeline.errors import ConfigError
from pipeline.rl.data import GameRollout
from pipeline.spaces.game import GameLayout, Members
from pipeline.system.process_group import ProcessGroup


class TeamWatch:
    """Agents may have to learn to score before their rewards show who is against whom.

    It objects only once, so a user who disagrees can resume the run.
    """

    def __init__(self, config: AgentsConfig, layout: GameLayout, group: ProcessGroup) -> None:
        self._layout = layout
        self._group = group
        has_teammates = len(layout.teams) < len(layout.names)
        self._is_watching = config.teams is None and has_teammates

    def objection_to(self, rollout: GameRollout) -> ConfigError | None:
        """Every rank must call this. All go by the rollout of rank 0."""
        if not self._is_watching:
            return None
        teams = None
        if self._group.rank == 0 and rollout.valid.any():
            rewards = rollout.agent_rewards[rollout.valid].numpy()
            terminated = rollout.terminated[rollout.valid].numpy()
            teams = contradicting_teams(self._layout.teams, rewards, terminated)
        setting = self._group.broadcast(None if teams is None else self._as_setting(teams))
        if setting is None:
            return None
        self._is_watching = False
        return ConfigError(
            "Agents that this run took for teammates are opponents: as one wins, another loses. "
            f"Random play scored too rarely to show that. Start a new run with '{setting}'. If "
            "they really are one team, resume this one."
        )

    def state_dict(self) -> dict[str, Any]:
        return {"is_watching": self._is_watching}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._is_watching = state["is_watching"]

    def _as_setting(self, teams: list[Members]) -> str:
        lists = [",".join(self._layout.names[agent] for agent in team) for team in teams]
        return f"env.agents.teams=[[{'],['.join(lists)}]]"
