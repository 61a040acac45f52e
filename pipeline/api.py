"""The functions behind `import pipeline`. Slow imports wait until the config has passed."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.config.compose import compose
from pipeline.config.launch import Launch
from pipeline.config.overrides import as_overrides
from pipeline.system.imports import restoring_import_path
from pipeline.system.messages import format_return, logger, on_console
from pipeline.system.status import is_first_rank, status

if TYPE_CHECKING:
    from pipeline.artifacts.agent import Agent
    from pipeline.runners.callbacks import Callback


def train(
    overrides: Sequence[str] | Mapping[str, Any] = (),
    config_dir: str | Path | None = None,
    *,
    env: Callable[[], Any] | None = None,
    callbacks: Sequence["Callback"] = (),
) -> dict[str, Any]:
    """Train as `python -m entry.onpolicy` would with these overrides, or a dict of dotted keys.

    `env` is a function that makes a new Gymnasium env each time, and implies `env=gym`.
    Returns the contents of `summary.json`, and the run folder under `run_dir`. A mistake raises
    `PacelineError`. Ctrl-C saves a checkpoint and then raises `KeyboardInterrupt`.
    """
    lines = as_overrides(overrides) if isinstance(overrides, Mapping) else overrides
    with as_library():
        if env is None:
            return run(compose(lines, config_dir), callbacks)
        from pipeline.with_env import launch_with_env

        return run(launch_with_env(lines, config_dir, env), callbacks)


def load_agent(run_dir: str | Path, checkpoint: str = "best") -> "Agent":
    """The agent in a run folder's `best`, `last` or `step_N` checkpoint, on the CPU."""
    from pipeline.artifacts.agent import Agent
    from pipeline.artifacts.saved_models import open_checkpoint, restore_model

    saved = open_checkpoint(run_dir, checkpoint)
    return Agent(restore_model(saved), samples=saved["sampled"])


@contextlib.contextmanager
def as_library() -> Iterator[None]:
    """Inside someone else's program: follow its logging settings, and put its import path back."""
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
        reason, steps, seconds = (summary[k] for k in ("stop_reason", "env_steps", "wall_seconds"))
        ending = "Stopped by a callback" if reason == "callback" else f"Reached {reason}"
        logger.info(f"{ending} after {steps:,} steps and {seconds:,.0f} s.")
        show(f"{_scores(summary, launch.core.evaluator.info_key)} The run is in {launch.run_dir}")
    return summary


def _scores(summary: dict[str, Any], info_key: str | None) -> str:
    def shown(key: str) -> str:
        if summary[key] is None:
            return "unknown"
        is_sampled = summary.get(f"{key.partition('_')[0]}_agent") == "sampled"
        return format_return(summary[key]) + (" with sampled actions" if is_sampled else "")

    if "train_return" in summary:
        return f"Recent training return {shown('train_return')}."
    text = f"Final return {shown('final_return')}, best {shown('best_return')}"
    if info_key is not None:
        text = f"Final {info_key} {shown('final_metric')}, best {shown('best_metric')}"
    return text + (" (confirmed on fresh episodes)." if "confirmed_return" in summary else ".")
