"""Opening a search's Optuna study, with its sampler."""

from collections.abc import Sequence

import optuna
from hydra.core.override_parser.types import Override
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig
from optuna.samplers import BaseSampler, GridSampler
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from pipeline.commands.sweep.size import is_grid
from pipeline.commands.sweep.space import listed_values
from pipeline.errors import ConfigError
from pipeline.migrations.sweeps import upgrade_study

_SEEDS = 2**32  # as many as NumPy takes


def open_study(settings: DictConfig, swept: Sequence[Override], seed: int) -> optuna.Study:
    """Creates the study that `hydra.sweeper` describes, or loads it from its storage.

    `seed` is for a sampler whose own seed is null.
    """
    if settings.direction not in ("maximize", "minimize"):
        raise ConfigError("hydra.sweeper.direction must be maximize or minimize.")
    study = optuna.create_study(
        storage=None if settings.storage is None else _open_storage(settings.storage),
        study_name=None if settings.study_name is None else str(settings.study_name),
        direction=settings.direction,
        load_if_exists=True,
    )
    if is_grid(settings):
        study.sampler = _Grid({item.get_key_element(): listed_values(item) for item in swept})
    else:
        study.sampler = _sampler(settings.sampler, seed, earlier_trials=len(study.trials))
    return study


def _open_storage(url: str) -> RDBStorage:
    try:
        upgrade_study(url)
        return RDBStorage(url)
    except (SQLAlchemyError, ImportError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"Cannot open hydra.sweeper.storage: {cause}") from None


def _sampler(settings: DictConfig, seed: int, earlier_trials: int) -> BaseSampler:
    arguments = {}
    if "seed" in settings:
        if settings.seed is not None:
            seed = settings.seed
        if not isinstance(seed, int):
            raise ConfigError("hydra.sweeper.sampler.seed must be a whole number.")
        # With the seed that it began with, a sampler would propose a study's first trials again.
        arguments["seed"] = (seed + earlier_trials) % _SEEDS
    try:
        return instantiate(settings, **arguments)
    except InstantiationException as error:
        raise ConfigError(f"hydra.sweeper.sampler: {error.__cause__ or error}") from None


class _Grid(GridSampler):
    def after_trial(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        state: TrialState,
        values: Sequence[float] | None,
    ) -> None:
        """Does nothing. `GridSampler` would call `Study.stop`, which ask and tell do not allow."""
