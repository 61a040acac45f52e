"""A search: ask Optuna for trials, run them as jobs, and tell it their scores.

A stopped search goes on in one of two ways. A stored study with a name knows which of its trials
are this sweep's. Any other search is made again: its sampler has a seed, so it proposes the same
trials, and those that have finished answer at once.
"""

import math
from collections.abc import Sequence

import optuna
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.utils import get_method
from omegaconf import DictConfig
from optuna.trial import FrozenTrial, Trial, TrialState

from pipeline.commands.sweep.launcher import ContinuingLauncher
from pipeline.commands.sweep.plan import RESULTS_FILE, Sweep, listed_params
from pipeline.commands.sweep.size import count_combinations, is_grid, swept_overrides
from pipeline.commands.sweep.space import distribution
from pipeline.commands.sweep.study import open_study
from pipeline.config.yaml_files import dump_yaml
from pipeline.errors import ConfigError, RunError
from pipeline.system.files import write_atomically

_SWEEP_TAG = "paceline_sweep"  # other sweeps may share the study


class Search:
    def __init__(
        self, sweep: Sweep, config: DictConfig, overrides: Sequence[str], seed: int
    ) -> None:
        """`seed` is the one drawn for this sweep, which also tells its trials from others."""
        self._folder = sweep.folder
        self._config = config
        self._settings = config.hydra.sweeper
        self._seed = seed

        lines = [*listed_params(self._settings), *overrides]
        parsed = OverridesParser.create().parse_overrides(lines)
        last = {item.get_key_element(): item for item in parsed}
        swept = swept_overrides(parsed)
        self._space = {item.get_key_element(): distribution(item) for item in swept}
        self._fixed = {key: item for key, item in last.items() if key not in self._space}

        self._n_trials = self._settings.n_trials
        if is_grid(self._settings):
            self._n_trials = min(self._n_trials, count_combinations(swept))
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = open_study(self._settings, swept, seed)

    def run(self, launcher: ContinuingLauncher) -> None:
        """Runs the trials that are left, `n_jobs` at a time, and writes down the best."""
        own = [x for x in self._study.trials if x.user_attrs.get(_SWEEP_TAG) == self._seed]
        unfinished = [trial for trial in own if not trial.state.is_finished()]
        if unfinished:
            self._run_trials(unfinished, launcher, first_number=len(own) - len(unfinished))
        for done in range(len(own), self._n_trials, self._settings.n_jobs):
            count = min(self._settings.n_jobs, self._n_trials - done)
            trials = [self._ask() for _ in range(count)]
            self._run_trials(trials, launcher, first_number=done)
        self._write_best()

    def _ask(self) -> Trial:
        try:
            trial = self._study.ask(self._space)
        except ValueError as error:  # a stored study has another kind of range for a key
            raise ConfigError(f"Optuna cannot propose a trial: {error}") from None
        if self._settings.custom_search_space:
            get_method(self._settings.custom_search_space)(self._config, trial)
        if both := sorted(trial.params.keys() & self._fixed.keys()):
            raise ConfigError(
                f"hydra.sweeper.custom_search_space suggests {both[0]}, which is set."
            )
        for key, override in self._fixed.items():
            if not override.is_delete():
                trial.set_user_attr(key, override.get_value_element_as_str())
        trial.set_user_attr(_SWEEP_TAG, self._seed)  # last, so that a tagged trial has all values
        return trial

    def _run_trials(
        self, trials: Sequence[Trial | FrozenTrial], launcher: ContinuingLauncher, first_number: int
    ) -> None:
        scores = launcher.run_jobs([self._overrides(trial) for trial in trials], first_number)
        failures = 0
        for trial, score in zip(trials, scores, strict=True):
            if score is None or math.isnan(score):
                self._study.tell(trial.number, state=TrialState.FAIL)
                failures += 1
            else:
                self._study.tell(trial.number, score)
        if failures / len(trials) > self._settings.max_failure_rate:
            raise RunError(
                f"{failures} of {len(trials)} trials failed, which is more than "
                f"hydra.sweeper.max_failure_rate={self._settings.max_failure_rate} allows."
            )

    def _overrides(self, trial: Trial | FrozenTrial) -> list[str]:
        suggested = [f"{key}={value}" for key, value in trial.params.items()]
        fixed = [str(item.input_line) for item in self._fixed.values()]
        return suggested + fixed

    def _write_best(self) -> None:
        if not self._study.get_trials(states=[TrialState.COMPLETE]):
            raise RunError("Every trial of the search failed. The errors are above.")
        best = self._study.best_trial
        results = {"name": "optuna", "best_params": best.params, "best_value": best.value}
        write_atomically(self._folder / RESULTS_FILE, dump_yaml(results).encode())
