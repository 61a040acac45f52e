"""The `evaluate` and `export` commands, as functions of `import pipeline`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pipeline.api import as_library
from pipeline.commands.evaluate.command import score_agent
from pipeline.commands.evaluate.options import EvaluateOptions
from pipeline.commands.export.command import write_onnx
from pipeline.commands.export.options import ExportOptions
from pipeline.commands.options import command_options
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
    make_env = None if env is None or isinstance(env, Mapping) else env
    changes = env if make_env is None else {"id": factory_id(make_env)}
    words = as_overrides({"run": run_dir, "env": changes or {}} | options)
    with as_library():
        return score_agent(command_options("evaluate", EvaluateOptions, words), make_env)


def export(
    run_dir: str | Path, out: str | Path, checkpoint: str = "best", agent: str = "auto"
) -> None:
    """Write a saved agent as an ONNX file, as `paceline export` does."""
    words = as_overrides({"run": run_dir, "out": out, "checkpoint": checkpoint, "agent": agent})
    with as_library():
        write_onnx(command_options("export", ExportOptions, words))
