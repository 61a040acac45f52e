"""From a table and a saved agent to a preparation's files."""

import contextlib
from dataclasses import fields
from importlib import resources
from pathlib import Path
from typing import Any

from pipeline.commands.paths import output_folder, run_folder, write_files
from pipeline.commands.prepare.options import PrepareOptions
from pipeline.errors import RunError
from pipeline.system.messages import logger
from pipeline.tasks.dataprep import workbench
from pipeline.tasks.dataprep.estimators import Model
from pipeline.tasks.dataprep.guard import FITTER
from pipeline.tasks.dataprep.loading import Source, checksum, load
from pipeline.tasks.dataprep.pool import MOST_ROWS
from pipeline.tasks.dataprep.prepare.choosing import Budget, choose_plan
from pipeline.tasks.dataprep.prepare.report import FILE_NAMES, conclude
from pipeline.tasks.dataprep.prepare.search import Propose
from pipeline.tasks.dataprep.prepare.suspects import repeated_rows, suspect_columns
from pipeline.tasks.dataprep.scoring import check_classes, choose_metric, task_of

BUILT_IN_AGENT = Path(str(resources.files("pipeline.tasks.dataprep") / "assets" / "agent.pt"))
_MANY_ROWS = 2000  # from here on, three folds are steady enough, and faster than five


def prepare(options: PrepareOptions, propose: Propose | None = None) -> dict[str, Any]:
    """Write the files, print the steps, and return the report. `propose` replaces the agent."""
    out, model = output_folder(options.out, FILE_NAMES), Model(options.estimator)
    dataset = load(_source(options), options.test_share, options.seed)
    metric = choose_metric(options.metric, dataset.task)
    folds = 5 if len(dataset.train) < _MANY_ROWS else 3
    problem = dataset.problem(folds, options.seed, MOST_ROWS)
    check_classes(metric, problem.target)
    notes = [*dataset.notes, *suspect_columns(problem), *repeated_rows(dataset)]
    if propose is None:
        propose, seen = _load_agent(options, len(problem.names))
        if checksum(dataset.source.path) in seen:
            notes.append("The agent was trained on this table, so the test rows are not new to it.")
    for note in notes:
        logger.warning(note)
    logger.info(f"Searching on {len(problem.target):,} rows and {len(problem.names)} columns.")
    refolded = dataset.problem(5, options.seed + 1, MOST_ROWS)
    budget = Budget(options.fits, options.max_seconds, options.fit_seconds)
    with contextlib.closing(FITTER):
        choice = choose_plan(problem, refolded, model, metric, propose, budget)
    if choice.report["stop_reason"] == "max_seconds":
        notes.append(f"The search ended after {choice.report['fits']} fits. Raise max_seconds.")
        logger.warning(notes[-1])
    facts = {"agent": options.run or "built-in", "seed": options.seed, "warnings": notes}
    report, files = conclude(dataset, problem, model, metric, choice, facts)
    write_files(out, files)
    print(f"{files['steps.txt'].decode()}The files are in {out}")
    if "test_error" in report:
        raise RunError(f"The test rows cannot be scored: {report['test_error']}.")
    return report


def _source(options: PrepareOptions) -> Source:
    given = {field.name: getattr(options, field.name) for field in fields(Source)[1:]}
    given["task"] = options.task or task_of(options.metric)
    return Source(Path(options.table).expanduser(), **given)


def _load_agent(options: PrepareOptions, columns: int) -> tuple[Propose, list[str]]:
    """The agent, rebuilt for this table's width, and the checksums of the tables it has seen."""
    # Torch is slow to import, and a mistake in the table should be answered first.
    from pipeline.artifacts.agent import Agent, open_checkpoint, restore_model
    from pipeline.artifacts.checkpoints import read_checkpoint
    from pipeline.models.compute import torch_threads
    from pipeline.spaces.layout import Layout

    if options.run is None:
        saved = read_checkpoint(BUILT_IN_AGENT)
    else:
        saved = open_checkpoint(run_folder(options.run), options.checkpoint)
    env, model = saved["config"]["env"], saved["config"]["model"]
    if "tables" not in (provenance := saved["spaces"]["provenance"]):
        raise RunError(f"{options.run} was trained on {env['id']}, not on env=dataprep.")
    if model["type"] != "columns" or env["wrappers"]:
        raise RunError(f"{options.run} needs model=columns and no env.wrappers to fit any table.")
    observations = workbench.observation_space(columns)
    mask = observations["action_mask"].sample()
    layout = Layout.from_sample(observations, workbench.action_space(columns), mask)
    agent = Agent(restore_model(saved | {"spaces": layout.to_plain()}))
    seen = list(provenance["tables"].values())
    return torch_threads(1)(agent.act), seen
