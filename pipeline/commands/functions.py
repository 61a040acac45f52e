"""The `evaluate` and `export` commands, as functions of `import pipeline`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pipeline.api import as_library
from pipeline.commands.evaluate.command import score_agent
from pipeline.commands.evaluate.options import EvaluateOptions
from pipeline.commands.export.command import write_onnx
from pipeline.commands.export.options import ExportOptions
from pipeline.commands.options import python_options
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
