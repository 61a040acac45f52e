"""The `evaluate`, `export` and `imitate` commands, as functions of `import pipeline`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.api import as_library
from pipeline.commands.evaluate.command import score_agent
from pipeline.commands.evaluate.options import EvaluateOptions
from pipeline.commands.export.command import write_onnx
from pipeline.commands.export.options import ExportOptions
from pipeline.commands.imitate.command import imitate as clone
from pipeline.commands.imitate.options import ImitateOptions
from pipeline.commands.options import python_options
from pipeline.config.overrides import as_overrides
from pipeline.envs.from_python import factory_id


def evaluate(
    run_dir: str | Path | None,
    *,
    env: Callable[[], Any] | Mapping[str, Any] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score a saved agent, with the options of `paceline evaluate`, and return the figures.

    `env` is a function that makes the env to play in, or a dict of changes to the run's own.
    """
    options["run"] = run_dir
    make_env = None
    if isinstance(env, Mapping):
        options |= {f"env.{key}": value for key, value in env.items()}
    elif env is not None:
        make_env = env
        options["env.id"] = factory_id(env)
    with as_library():
        return score_agent(python_options("evaluate", EvaluateOptions, options), make_env)


def export(
    run_dir: str | Path, out: str | Path, checkpoint: str = "best", agent: str = "auto"
) -> None:
    """Write a saved agent as an ONNX file, as `paceline export` does."""
    options = {"run": run_dir, "out": out, "checkpoint": checkpoint, "agent": agent}
    with as_library():
        write_onnx(python_options("export", ExportOptions, options))


def imitate(
    overrides: Sequence[str] | Mapping[str, Any] = (),
    config_dir: str | Path | None = None,
    *,
    env: Callable[[], Any] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Clone a Minari dataset, with the options of `paceline imitate`, and return the summary.

    `overrides`, `config_dir` and `env` are as for `pipeline.train`.
    """
    lines = as_overrides(overrides) if isinstance(overrides, Mapping) else overrides
    with as_library():
        return clone(python_options("imitate", ImitateOptions, options), lines, config_dir, env)
