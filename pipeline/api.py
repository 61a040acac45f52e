"""The functions behind `import pipeline`. Slow imports wait until the config has passed."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.config.compose import compose
from pipeline.config.launch import Launch
from pipeline.config.overrides import as_overrides
from pipeline.errors import SeveralAgentsError
from pipeline.system.imports import restoring_import_path
from pipeline.system.messages import format_return, logger, on_console
from pipeline.system.status import is_first_rank, status

if TYPE_CHECKING:
    from pipeline.artifacts.agent import Agent
    from pipeline.artifacts.game_agent import GameAgent
    from pipeline.runners.callbacks import Callback


def train(
    overrides: Sequence[str] | Mapping[str, Any] = (),
    config_dir: str | Path | None = None,
    *,
    env: Callable[[], Any] | None = None,
    callbacks: Sequence["Callback"] = (),
) -> dict[str, Any]:
    """Train as `python -m entry.onpolicy` would with these overrides, or a dict of dotted keys.

    `env` is a function that makes a new env each time. It implies `env=gym` or `env=pettingzoo`.
    Returns the contents of `summary.json`, and the run folder under `run_dir`. A mistake raises
    `PacelineError`. Ctrl-C saves a checkpoint and then raises `KeyboardInterrupt`.
    """
    lines = as_overrides(overrides) if isinstance(overrides, Mapping) else overrides
    with as_library():
        if env is None:
            return run(compose(lines, config_dir), callbacks)
        return _run_with_env(lines, config_dir, env, callbacks)


def _run_with_env(
    lines: Sequence[str],
    config_dir: str | Path | None,
    env: Callable[[], Any],
    callbacks: Sequence["Callback"],
) -> dict[str, Any]:
    """What kind of env the function makes shows only once it has been tried, in a worker."""
    from pipeline.with_env import launch_with_env, names_agents_key

    if not names_agents_key(lines):
        with contextlib.suppress(SeveralAgentsError):
            return run(launch_with_env(lines, config_dir, env), callbacks)
    return run(launch_with_env(lines, config_dir, env, "pettingzoo"), callbacks)


def load_agent(run_dir: str | Path, checkpoint: str = "best") -> "Agent | GameAgent":
    """Load the agent in a run folder's `best`, `last` or `step_N` checkpoint, on the CPU."""
    from pipeline.artifacts.agent import Agent
    from pipeline.artifacts.game_agent import GameAgent
    from pipeline.artifacts.saved_models import open_checkpoint, restore_networks
    from pipeline.models.game import GameModel

    saved = open_checkpoint(run_dir, checkpoint)
    model = restore_networks(saved)
    if isinstance(model, GameModel):
        return GameAgent(model, samples=saved["sampled"])
    return Agent(model, samples=saved["sampled"], is_clone="imitation" in saved)


@contextlib.contextmanager
def as_library() -> Iterator[None]:
    """Follow the calling program's logging settings, and put its import path back afterwards."""
    with on_console(unless_configured=True), restoring_import_path():
        yield


def run(
    launch: Launch, callbacks: Sequence["Callback"] = (), show: Callable[[str], None] = logger.info
) -> dict[str, Any]:
    """Carry out a launch, and `show` its result. Ranks other than 0 get an empty summary."""
    if is_first_rank():  # at once, as the imports below take seconds
        logger.info(f"Setting up a run on {launch.core.env.id}.")
    from pipeline.artifacts.env_function import checked_description, save_description
    from pipeline.runners.memory import explaining_failed_allocations
    from pipeline.runners.preflight import preflight

    with preflight(launch, callbacks) as setup:
        env_facts = checked_description(launch, setup.train_envs) if setup.folder else {}
        with status("loading PyTorch"):
            from pipeline.runners.assembly import assembled
            from pipeline.runners.trainer import Trainer

        with explaining_failed_allocations(), assembled(setup) as parts:
            if env_facts:  # only now is it known that the env fits a resumed run
                save_description(launch.run_dir, env_facts)
            summary = Trainer(parts).run()
    if summary:
        logger.info(_ending(summary))
        show(f"{_scores(summary, launch.core.evaluator.info_key)} The run is in {launch.run_dir}")
    return summary


def _ending(summary: Mapping[str, Any]) -> str:
    reason = summary["stop_reason"]
    ending = "Stopped by a callback" if reason == "callback" else f"Reached {reason}"
    return f"{ending} after {summary['env_steps']:,} steps and {summary['wall_seconds']:,.0f} s."


def _scores(summary: Mapping[str, Any], info_key: str | None) -> str:
    if "train_return" in summary:
        return f"Recent training return {_score(summary, 'train', 'return')}."
    measure = "return" if info_key is None else "metric"
    final = _score(summary, "final", measure)
    best = _score(summary, "best", measure)
    text = f"Final {info_key or 'return'} {final}, best {best}"
    if "confirmed_return" in summary:
        text += " (confirmed on fresh episodes)"
    return f"{text}."


def _score(summary: Mapping[str, Any], stage: str, measure: str) -> str:
    value = summary[f"{stage}_{measure}"]
    if value is None:
        return "unknown"
    if summary.get(f"{stage}_agent") == "sampled":
        return f"{format_return(value)} with sampled actions"
    return format_return(value)
