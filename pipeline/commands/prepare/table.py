"""From a table and a saved agent to a preparation's files."""

import contextlib
from dataclasses import fields
from pathlib import Path
from typing import Any

from pipeline.commands.paths import output_folder, write_files
from pipeline.commands.prepare.agent import load_proposer
from pipeline.commands.prepare.options import PrepareOptions
from pipeline.errors import RunError
from pipeline.system.messages import logger
from pipeline.tasks.dataprep.estimators import Model
from pipeline.tasks.dataprep.guard import FITTER
from pipeline.tasks.dataprep.loading import Source, checksum, load
from pipeline.tasks.dataprep.pool import MOST_ROWS
from pipeline.tasks.dataprep.prepare.choosing import choose_plan
from pipeline.tasks.dataprep.prepare.report import FILE_NAMES, conclude
from pipeline.tasks.dataprep.prepare.search import Budget, Proposer
from pipeline.tasks.dataprep.prepare.suspects import repeated_rows, suspect_columns, without_copies
from pipeline.tasks.dataprep.scoring import check_classes, choose_metric, task_of

_MANY_ROWS = 2000  # from here on, three folds are steady enough, and faster than five


def prepare_table(options: PrepareOptions, proposer: Proposer | None = None) -> dict[str, Any]:
    """Write the files, print the steps, and return the report. `proposer` replaces the agent."""
    out, model = output_folder(options.out, FILE_NAMES), Model(options.estimator)
    dataset = without_copies(load(_source(options), options.test_share, options.seed))
    metric = choose_metric(options.metric, dataset.task)
    folds = 5 if len(dataset.train) < _MANY_ROWS else 3
    problem = dataset.problem(folds, options.seed, MOST_ROWS)
    check_classes(metric, problem.target)
    notes = [*dataset.notes, *suspect_columns(problem), *repeated_rows(dataset)]
    if proposer is None:
        proposer, seen = load_proposer(options, len(problem.names))
        if checksum(dataset.source.path) in seen:
            notes.append("The agent was trained on this table, so the test rows are not new to it.")
    for note in notes:
        logger.warning(note)
    logger.info(f"Searching on {len(problem.target):,} rows and {len(problem.names)} columns.")
    refolded = dataset.problem(5, options.seed + 1, MOST_ROWS)
    budget = Budget(options.fits, options.max_seconds, options.fit_seconds)
    with contextlib.closing(FITTER):
        choice = choose_plan(problem, refolded, model, metric, proposer, budget)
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
    return Source(Path(str(options.table)).expanduser(), **given)
