"""The functions behind `import pipeline`. Slow imports wait until the config has passed."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.config.compose import compose
from pipeline.config.launch import Launch
from pipeline.errors import PacelineError
from pipeline.system.messages import logger

if TYPE_CHECKING:
    from pipeline.artifacts.agent import Agent


def train(overrides: Sequence[str] = (), *, config_dir: str | Path | None = None) -> dict[str, Any]:
    """Train as `python -m entry.onpolicy` would with these overrides.

    Returns the contents of `summary.json`, and the run folder under `run_dir`. A mistake raises
    `PacelineError`. Ctrl-C saves a checkpoint and then raises `KeyboardInterrupt`.
    """
    return run(compose(overrides, config_dir))


def load_agent(run_dir: str | Path, checkpoint: str = "best") -> "Agent":
    """The agent in a run folder's `best` or `last` checkpoint, on the CPU."""
    from pipeline.artifacts.agent import Agent, open_checkpoint, restore_model

    return Agent(restore_model(open_checkpoint(run_dir, checkpoint)))


def run(launch: Launch) -> dict[str, Any]:
    """Carry out a composed launch. Ranks other than 0 write nothing, and get an empty summary."""
    from pipeline.artifacts.folder import RunFolder
    from pipeline.envs.factory import env_factories
    from pipeline.runners.preflight import check_memory, check_ranks
    from pipeline.system.messages import format_return

    started, folder = time.monotonic(), None
    with contextlib.ExitStack() as stack:
        if check_ranks(launch.config) == 0:
            folder = stack.enter_context(contextlib.closing(RunFolder(launch)))
        try:
            envs = env_factories(launch.config)
            check_memory(launch.config, envs[0].layout)
            from pipeline.runners.trainer import Training

            training = stack.enter_context(Training())
            training.build(launch, envs, folder, started)
        except PacelineError:
            if folder is not None:
                folder.withdraw()
            raise
        try:
            summary = training.run()
        except Exception as error:
            if folder is not None:
                folder.write_error(error)
            raise
    if summary is None:
        return {}
    final, best = (format_return(summary[key]) for key in ("final_return", "best_return"))
    logger.info(
        f"Reached {summary['stop_reason']} after {summary['env_steps']:,} steps and "
        f"{summary['wall_seconds']:,.0f} s."
    )
    print(f"Final return {final}, best {best}. The run is in {launch.run_dir}")
    return summary | {"run_dir": str(launch.run_dir)}
