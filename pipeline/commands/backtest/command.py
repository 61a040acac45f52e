"""From saved runs to a backtest's files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.envs.registration import load_env_creator

from pipeline.artifacts.agent import open_checkpoint, restore_model
from pipeline.commands.backtest.options import BacktestOptions
from pipeline.commands.paths import output_folder, write_files
from pipeline.config.stored import CHANGEABLE_KEYS, stored_settings
from pipeline.envs.source import find_spec
from pipeline.errors import RunError
from pipeline.models.compute import torch_threads
from pipeline.system.messages import logger
from pipeline.tasks.trading.backtest.playing import TaskOptions
from pipeline.tasks.trading.backtest.report import FILE_NAMES, Entrant, run_backtest, summary_text
from pipeline.tasks.trading.backtest.unseen import unseen_market

Checkpoint = dict[str, Any]


def backtest(config: BacktestOptions) -> dict[str, Any]:
    """Write the files, print the figures, and return the report."""
    out = output_folder(config.out, FILE_NAMES)
    runs, notes = _open_runs(Path(config.run).expanduser(), config.checkpoint)
    run, first = next(iter(runs.items()))
    options = _test_options(run, first["config"]["env"], config)
    notes += _doubts(runs)
    market, about_data = unseen_market(options, first["spaces"]["provenance"], bool(config.data))
    notes += about_data
    for note in notes:
        logger.warning(note)
    entrants = [_entrant(path, saved, config.checkpoint) for path, saved in runs.items()]
    with torch_threads(1):
        report, files = run_backtest(market, options, entrants, notes)
    write_files(out, files)
    print(f"{summary_text(report)}\nThe files are in {out}")
    return report


class _GreedyPolicy:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._model, self._hidden = restore_model(checkpoint), torch.empty(0)

    @torch.no_grad()
    def __call__(self, obs: Any, starting: np.ndarray) -> Any:
        model, layout = self._model, self._model.layout
        if starting.all():
            self._hidden = model.initial_hidden(len(starting))
        inputs = model.inputs(layout.cast(layout.read(obs, batch=starting.shape)))
        distribution, self._hidden = model.act(inputs, model.reset_hidden(self._hidden, starting))
        return layout.codec.for_batch(distribution.mode().numpy())


def _entrant(run: Path, checkpoint: Checkpoint, name: str) -> Entrant:
    facts = {"run": str(run), "seed": checkpoint["config"]["seed"], "checkpoint": name}
    return Entrant(
        run.name, _GreedyPolicy(checkpoint), facts | {"env_step": checkpoint["env_step"]}
    )


def _open_runs(folder: Path, name: str) -> tuple[dict[Path, Checkpoint], list[str]]:
    """A run, or the jobs of a multirun. A job that failed must not drop out of a mean unseen."""
    jobs = [] if (folder / "checkpoints").is_dir() else list(folder.glob("*/config.yaml"))
    paths = sorted((job.parent for job in jobs), key=lambda path: (len(path.name), path.name))
    runs = {path: open_checkpoint(path, name, for_env=True) for path in paths or [folder]}
    unfinished = [path for path in runs if not (path / "summary.json").exists()]
    return runs, [f"The run in {path} has not finished." for path in unfinished]


def _test_options(run: Path, env: dict[str, Any], config: BacktestOptions) -> TaskOptions:
    creator = find_spec(env["id"]).entry_point
    env_class = load_env_creator(creator) if isinstance(creator, str) else creator
    if (task := getattr(env_class, "options_class", None)) is None:
        raise RunError(f"{run} was trained on {env['id']}, not on env=stocks or env=limit_orders.")
    if env["wrappers"]:
        raise RunError(f"{run} was trained with env.wrappers, which a backtest cannot apply.")
    trained = {"data": env["data"]} | env["kwargs"]
    options = task.from_keywords(trained | env["eval_kwargs"] | {"data": trained["data"]})
    if not config.data and options.data and not Path(options.data).exists():
        raise RunError(f"{run} was trained on {options.data}, which is gone. Give data=FILE.")
    reading = ("data", "columns", "date_order", "decimal", "duplicates", "encoding")
    given = {key: value for key in reading if (value := getattr(config, key)) is not None}
    return replace(options, period="test", **given)


def _doubts(runs: dict[Path, Checkpoint]) -> list[str]:
    """What makes the figures mean less than they seem to. Runs on unlike tasks are an error."""
    (first_path, first), *others = runs.items()
    settings, env, varied = stored_settings(first["config"]), first["config"]["env"], set()
    for path, other in others:
        theirs = stored_settings(other["config"])
        keys = {key for key in settings | theirs if settings.get(key) != theirs.get(key)}
        task = [k for k in keys if k.startswith(("env.id", "env.kwargs", "env.eval_", "env.wrap"))]
        if task or other["spaces"]["provenance"] != first["spaces"]["provenance"]:
            raise RunError(
                f"{first_path} and {path} differ in {min(task, default='their prices')}, so they "
                "have no common baseline. Backtest them one at a time."
            )
        varied |= keys - ({"seed", "resume", *CHANGEABLE_KEYS} - {"max_env_step"})
        varied |= {key for key in keys if key.startswith("learner.")}
    notes = []
    if varied:
        notes.append(f"The spread is not over seeds alone: {', '.join(sorted(varied))} varies too.")
    periods = {env[key].get("period") for key in ("kwargs", "eval_kwargs")}
    if "test" in periods or {"data", "validation_start", "test_start"} & set(env["eval_kwargs"]):
        notes.append("The test period may have served to train or choose this agent.")
    return notes
