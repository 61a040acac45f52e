"""From saved runs to a backtest's files."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from pipeline.artifacts.saved_models import open_checkpoint
from pipeline.commands.backtest.agents import Checkpoint, GreedyPolicy, rules_for_testing
from pipeline.commands.backtest.options import BacktestOptions
from pipeline.commands.paths import output_folder, write_files
from pipeline.commands.walkforward.plan import read_plan
from pipeline.config.stored import CHANGEABLE_KEYS, stored_settings
from pipeline.errors import RunError
from pipeline.migrations.prices import may_have_misread_columns, trained_without_repairs
from pipeline.models.compute import torch_threads
from pipeline.system.messages import logger
from pipeline.tasks.trading.backtest.playing import Window
from pipeline.tasks.trading.backtest.report import FILE_NAMES, TEST_WAS_SEEN, Entrant, run_backtest
from pipeline.tasks.trading.backtest.text import summary_text
from pipeline.tasks.trading.backtest.unseen import unseen_market
from pipeline.tasks.trading.market import Market
from pipeline.tasks.trading.options import StocksOptions
from pipeline.tasks.trading.prices.reading import load_prices
from pipeline.tasks.trading.sizing import expensive_shares

Runs = dict[Path, Checkpoint]


def backtest(config: BacktestOptions, overwrite: bool = False) -> dict[str, Any]:
    """Write the files, print the figures, and return the report."""
    out = output_folder(config.out, () if overwrite else FILE_NAMES)
    replaced = ["env.data"] if config.data else []
    windows, notes = _open_windows(Path(config.run).expanduser(), config.checkpoint, replaced)
    run, first = next(iter(windows[0].items()))
    costs = {"fee": config.fee, "slippage": config.slippage}
    options = rules_for_testing(run, first["config"]["env"], config, **costs)
    prices, markets = load_prices(options.data, options), []
    # The run's release repaired less, so a file that has not changed may read differently now.
    repaired = prices.repairs and trained_without_repairs(first)
    chosen = bool(config.data or config.jumps is not None or repaired)
    for runs in windows:
        saved = next(iter(runs.values()))
        market, about_data = unseen_market(
            prices.bars, options, saved["provenance"], chosen, may_have_misread_columns(saved)
        )
        notes += _doubts(runs) + about_data
        markets.append(market)
    whole = markets[0]
    if isinstance(options, StocksOptions):
        notes += filter(None, [expensive_shares(whole, options, whole.periods["test"])])
    notes = list(dict.fromkeys(notes))
    for note in notes:
        logger.warning(note)
    with torch_threads(1):
        entrants = _entrants(windows, markets, config.checkpoint)
        report, files = run_backtest(whole, options, entrants, prices, notes)
    write_files(out, files)
    print(f"{summary_text(report)}\nThe files are in {out}")
    return report


def _open_windows(folder: Path, name: str, replaced: list[str]) -> tuple[list[Runs], list[str]]:
    """A run, the jobs of a multirun, or those of each window of a walk-forward test.

    A job that failed must not drop out of a mean unseen.
    """
    if (plan := read_plan(folder)) is not None:
        paths = plan.run_folders(folder)
        if late := [run for own in paths for run in own if not (run / "summary.json").exists()]:
            raise RunError(f"{late[0]} has not finished. Run the walkforward command again.")
    else:
        jobs = [] if (folder / "checkpoints").is_dir() else list(folder.glob("*/config.yaml"))
        found = sorted((job.parent for job in jobs), key=lambda path: (len(path.name), path.name))
        paths = [found or [folder]]
    windows = [
        {run: open_checkpoint(run, name, for_env=True, replaced=replaced) for run in own}
        for own in paths
    ]
    unfinished = [run for run in windows[0] if not (run / "summary.json").exists()]
    return windows, [f"The run in {run} has not finished." for run in unfinished]


def _entrants(windows: list[Runs], markets: list[Market], checkpoint: str) -> list[Entrant]:
    """One for each job, or each seed. A window trades until the next one takes over."""
    starts = [market.periods["test"].start for market in markets]
    stops = [*(start + 1 for start in starts[1:]), len(markets[0].dates)]
    chains = defaultdict(list)
    for runs, market, start, stop in zip(windows, markets, starts, stops, strict=True):
        for place, saved in enumerate(runs.values()):
            chains[place].append(Window(market.tested_on(range(start, stop)), GreedyPolicy(saved)))
    entrants = []
    for place, (run, saved) in enumerate(windows[-1].items()):
        seed = saved["stored_config"]["seed"]
        facts = {"run": str(run), "seed": seed, "checkpoint": checkpoint}
        name = run.name if len(windows) == 1 else str(seed)
        entrants.append(Entrant(name, chains[place], facts | {"env_step": saved["env_step"]}))
    return entrants


def _doubts(runs: Runs) -> list[str]:
    """What makes the figures mean less than they seem to. Runs on unlike tasks are an error."""
    (first_path, first), *others = runs.items()
    settings, env, varied = stored_settings(first["stored_config"]), first["config"]["env"], set()
    for path, other in others:
        theirs = stored_settings(other["stored_config"])
        keys = {key for key in settings | theirs if settings.get(key) != theirs.get(key)}
        task = [k for k in keys if k.startswith(("env.id", "env.kwargs", "env.eval_", "env.wrap"))]
        if task or other["provenance"] != first["provenance"]:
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
        notes.append(TEST_WAS_SEEN)
    return notes
