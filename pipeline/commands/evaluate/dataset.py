"""`dataset=ID`: keeping the episodes that are scored, for `paceline imitate`."""

import functools
from dataclasses import replace

from pipeline.commands.evaluate.player import Player
from pipeline.evaluators.episodes import Episodes
from pipeline.imitation.store import new_dataset
from pipeline.system.messages import logger


def play_into(dataset_id: str, player: Player) -> Episodes:
    from pipeline.imitation.recording import Recording  # once the store has found Minari

    description = f"Episodes of Paceline's {player.agent} agent in {player.env_id}."
    with new_dataset(dataset_id, player.layout, description) as storage:
        recording = functools.partial(Recording, storage=storage, layout=player.layout)
        source = replace(player.source, wrappers=(*player.source.wrappers, recording))
        episodes = player.play_in(source, player.n_episode)
        episodes.require_a_whole_one()
        steps = storage.total_steps
    logger.info(f"Recorded {steps:,} steps as the Minari dataset {dataset_id}.")
    return episodes
