"""`model.actor_keys` and `model.critic_keys`: the part of an observation that a network reads."""

from collections.abc import Collection

from gymnasium import spaces

from pipeline.errors import ConfigError, suggest
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import MASK_KEY


def select_keys(layout: Layout, keys: Collection[str] | None, setting: str) -> Layout:
    """Return the layout of just these keys, or with None of all. The mask always stays."""
    if keys is None:
        return layout
    space = layout.observation_space
    if not isinstance(space, spaces.Dict):
        raise ConfigError(f"{setting} needs a Dict observation, but the env gives {space}.")
    names = {key: str(getattr(key, "value", key)) for key in space.spaces}
    for name in keys:
        if name not in names.values():
            advice = suggest(name, names.values())
            raise ConfigError(f"{setting}: the observation has no key '{name}'. {advice}")
    if set(keys) == {MASK_KEY}:
        raise ConfigError(f"{setting} needs a key besides '{MASK_KEY}'.")
    kept = [(key, space[key]) for key, name in names.items() if name in (*keys, MASK_KEY)]
    return layout.with_observations(spaces.Dict(kept))
