"""The functions behind `import pipeline`. Slow imports wait until the config has passed."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.config.compose import compose
from pipeline.config.launch import Launch
from pipeline.system.imports import restoring_import_path
from pipeline.system.messages import format_return, logger, on_console

if TYPE_CHECKING:
    from pipeline.artifacts.agent import Agent
    from pipeline.runners.callbacks import Callback


def train(
    overrides: Sequence[str] = (),
    config_dir: str | Path | None = None,
    *,
    callbacks: Sequence["Callback"] = (),
) -> dict[str, Any]:
    """Train as `python -m entry.onpolicy` would with these overrides.

    Returns the contents of `summary.json`, and the run folder under `run_dir`. A mistake raises
    `PacelineError`. Ctrl-C saves a checkpoint and then raises `KeyboardInterrupt`.
    """
    with as_library():
        return run(compose(overrides, config_dir), callbacks)


def load_agent(run_dir: str | Path, checkpoint: str = "best") -> "Agent":
    """The agent in a run folder's `best` or `last` checkpoint, on the CPU."""
    from pipeline.artifacts.agent import Agent, open_checkpoint, restore_model

    return Agent(restore_model(open_checkpoint(run_dir, checkpoint)))


@contextlib.contextmanager
def as_library() -> Iterator[None]:
    """Inside someone else's program: follow its logging settings, and put its import path back."""
    with on_console(unless_configured=True), restoring_import_path():
        yield


def run(
    launch: Launch, callbacks: Sequence["Callback"] = (), show: Callable[[str], None] = logger.info
) -> dict[str, Any]:
    """Carry out a launch, and `show` its result. Ranks other than 0 get an empty summary."""
    from pipeline.runners.preflight import preflight

    with preflight(launch, callbacks) as setup:
        from pipeline.runners.trainer import Trainer

        with contextlib.closing(Trainer(setup)) as trainer:
            summary = trainer.run()
    if summary:
        reason, steps, seconds = (summary[k] for k in ("stop_reason", "env_steps", "wall_seconds"))
        ending = "Stopped by a callback" if reason == "callback" else f"Reached {reason}"
        logger.info(f"{ending} after {steps:,} steps and {seconds:,.0f} s.")
        final, best = (format_return(summary[key]) for key in ("final_return", "best_return"))
        how = " (confirmed on fresh episodes)" if "confirmed_return" in summary else ""
        show(f"Final return {final}, best {best}{how}. The run is in {launch.run_dir}")
    return summary
