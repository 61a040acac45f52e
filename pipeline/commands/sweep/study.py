"""Going on with a search whose Optuna study is stored under a name.

Any other search is simply made again: its sampler has a seed, so it proposes the same trials, and
those that have finished answer at once.
"""

import optuna
from hydra_plugins.hydra_optuna_sweeper._impl import OptunaSweeperImpl
from omegaconf import DictConfig
from optuna.trial import Trial, TrialState

_TAG = "paceline_sweep"  # other sweeps may share the study


def continue_stored_study(sweeper: OptunaSweeperImpl, sweep_id: int) -> None:
    """Count the trials that this sweep has finished, and queue those that it left under way."""
    if sweeper.storage is None or sweeper.study_name is None:
        return
    _tag_trials(sweeper, sweep_id)
    storage = optuna.storages.get_storage(sweeper.storage)
    try:
        study_id = storage.get_study_id_from_name(sweeper.study_name)
    except KeyError:
        return
    own = [x for x in storage.get_all_trials(study_id) if x.system_attrs.get(_TAG) == sweep_id]
    for trial in own:
        if trial.state.is_finished():
            sweeper.n_trials -= 1
        else:
            storage.set_trial_state(trial._trial_id, TrialState.WAITING)
    if own and isinstance(sweeper.sampler, optuna.samplers.BaseSampler):
        sweeper.sampler.reseed_rng()  # or it would propose its first trials again


def _tag_trials(sweeper: OptunaSweeperImpl, sweep_id: int) -> None:
    users_own = sweeper.custom_search_space_extender

    def extend(config: DictConfig, trial: Trial) -> None:
        trial.set_system_attr(_TAG, sweep_id)
        if users_own is not None:
            users_own(config, trial)

    sweeper.custom_search_space_extender = extend
