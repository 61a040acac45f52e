"""From a notebook or a script to an edited copy, and a report."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

from pipeline.commands.paths import output_folder, write_files
from pipeline.commands.prepare.agent import load_proposer
from pipeline.commands.prepare.options import PrepareOptions
from pipeline.errors import ConfigError, RunError, suggest
from pipeline.system.messages import logger
from pipeline.tasks.dataprep.notebook.code import Steps
from pipeline.tasks.dataprep.notebook.document import Document, Edit, read_document
from pipeline.tasks.dataprep.notebook.fits import Fit, fits_of, leaks
from pipeline.tasks.dataprep.notebook.improving import UNCHANGED, Gain, Trials
from pipeline.tasks.dataprep.notebook.kernel import OUT_OF_TIME, Interpreter, Run
from pipeline.tasks.dataprep.notebook.report import explanation, own_scores, summary
from pipeline.tasks.dataprep.notebook.scratch import Scratch
from pipeline.tasks.dataprep.prepare.search import Budget
from pipeline.tasks.dataprep.scoring import FitError, choose_metric

_SECONDS_FOR_A_HUNG_CELL = 5  # in the second run, where it would only hang again
_FAILURES_SHOWN = 5
_UNCONFINED = (
    "This system cannot confine the notebook, which takes macOS or Linux with Landlock. So it may "
    "start no other program, and a compiled library that opens a file itself can still change it."
)


def prepare_notebook(path: Path, options: PrepareOptions) -> dict[str, Any]:
    document = read_document(path)
    out = output_folder(options.out, [path.name, "report.json", "changes.diff"])
    choose_metric(options.metric, "regression")  # a misspelt one should not wait for the run
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        scratch = Scratch(document, options.paths, Path(folder).resolve() / "copy")
        interpreter = Interpreter(options.python, scratch, path.name, Path(folder).resolve())
        logger.info(f"Running the code in {path}. What it writes goes to copies, or is refused.")
        if not interpreter.is_confined:
            scratch.notes.append(_UNCONFINED)
        for note in scratch.notes:
            logger.warning(note)
        seconds = {cell.name: options.cell_seconds for cell in document.cells}
        with interpreter.running(document.cells, seconds) as run:
            fit, edit, report = _find_edit(document, run, options)
        after = None
        if edit is not None:
            logger.info("Running the edited copy.")
            after, breakage = _try_edit(document, edit, fit, interpreter, run.failures, options)
            if breakage:
                report["verdict"] = (
                    f"Nothing is changed, since the edit breaks {breakage}. "
                    "To adapt it yourself, see `code` in report.json."
                )
                edit = after = None
    report |= {"improved": edit is not None, "own_scores": own_scores(fit, after)}
    report |= {"diff": (diff := document.diff(edit) if edit else ""), "warnings": scratch.notes}
    files = {
        path.name: document.edited(edit) if edit else document.contents,
        "changes.diff": diff.encode(),
        "report.json": json.dumps(report, indent=2).encode() + b"\n",
    }
    write_files(out, files)
    print(f"{summary(report, diff)}The files are in {out}")
    return report


def _find_edit(
    document: Document, run: Run, options: PrepareOptions
) -> tuple[Fit, Edit | None, dict[str, Any]]:
    failures = _failures(run)
    if not (fits := fits_of(run)):
        advice = "python= names another interpreter, and paths= says where its data is."
        reason = "\n".join(["These failed:", *failures, advice])
        raise ConfigError(
            f"{document.path} made and fitted no scikit-learn classifier or regressor. "
            + (reason if failures else "It must make one in its own code, and call `fit` on it.")
        )
    if failures:
        logger.warning("\n".join(["These failed, and the others went on:", *failures]))
    trials, models = _choose_model(fits, run, options)
    fit = trials.fit
    logger.info(f"Searching for {fit.text}, on {fit.rows:,} rows and {fit.width} columns.")
    proposer, _ = load_proposer(options, len(trials.problem.names))
    try:
        budget = Budget(options.fits, options.max_seconds, options.fit_seconds)
        steps, facts = trials.search(proposer, budget)
        gain = None if steps == UNCHANGED else trials.confirm(steps)
    except FitError as error:
        raise RunError(f"{fit.text} in {fit.site.cell} cannot be scored: {error}.") from None
    edit = _edit(document, fits, trials, steps, gain) if gain and gain.is_clear else None
    verdict = f"These steps help {fit.name} in {fit.site.cell}:"
    report = {
        "notebook": document.path.name,
        "verdict": verdict if edit else f"Nothing clearly helps {fit.name}, so nothing is changed.",
        "models": models,
        "model": fits.index(fit) + 1,
        "metric": trials.metric,
        "split": trials.splitter.kind,
        "steps": steps.in_words(trials.problem),
        "code": edit and edit.code,
        "baseline_validation_score": gain and gain.before,
        "validation_score": gain and gain.after,
        "standard_error": gain and gain.error,
        "leaks": leaks(fit, run),
        "failed_cells": run.failures,
    }
    return fit, edit, report | facts


def _failures(run: Run) -> list[str]:
    """An undefined name mostly follows from an earlier failure, so those come last."""
    failures = sorted(run.failures.items(), key=lambda item: item[1].startswith("NameError"))
    lines = [f"  {cell}: {cause}" for cell, cause in failures[:_FAILURES_SHOWN]]
    return lines + [f"  and {len(failures) - len(lines)} more"] * (len(failures) > len(lines))


def _choose_model(
    fits: list[Fit], run: Run, options: PrepareOptions
) -> tuple[Trials, list[dict[str, Any]]]:
    """The best by cross-validation, among those that `model` names or else the final ones."""
    names = {fit: (str(number), fit.name) for number, fit in enumerate(fits, start=1)}
    wanted = [fit for fit in fits if options.model in (None, *names[fit])]
    if not wanted:
        known = {name for pair in names.values() for name in pair}
        raise ConfigError(f"model cannot be {options.model!r}. {suggest(options.model, known)}")
    if options.model is None:
        wanted = [fit for fit in fits if fit.is_final] or fits
        wanted = [fit for fit in wanted if fit.task == wanted[-1].task]  # or no scores compare
    scores, models = dict[Trials, float](), []
    for number, fit in enumerate(fits, start=1):
        score, skipped = None, fit.obstacle
        if fit not in wanted:
            skipped = "not asked for" if options.model else "it is not the final model"
        if not skipped:
            try:
                trials = Trials(run, fit, options.metric, options.seed, options.fit_seconds)
                score = scores[trials] = trials.own_score()
            except FitError as error:
                skipped = f"it cannot be cross-validated ({error})"
        facts = {"number": number, "cell": fit.site.cell, "estimator": fit.text}
        models.append(facts | {"score": score, "skipped": skipped})
    if not scores:
        lines = [f"  {m['number']}  {m['cell']}: {m['estimator']}: {m['skipped']}" for m in models]
        raise ConfigError("\n".join(["No model can be prepared for (see model=NUMBER):", *lines]))
    return max(reversed(scores), key=scores.__getitem__), models  # of equals, the later


def _edit(document: Document, fits: list[Fit], trials: Trials, steps: Steps, gain: Gain) -> Edit:
    fit, function = trials.fit, "with_preparation"
    while any(re.search(rf"\b{function}\b", cell.source) for cell in document.cells):
        function += "_2"
    shared = sum(other.site == fit.site for other in fits) > 1
    code = steps.code(trials.problem, function, fit, shared)
    text = explanation(fit, steps.in_words(trials.problem), trials.metric, gain, function)
    return Edit(fit.site, text, code, function)


def _try_edit(
    document: Document,
    edit: Edit,
    fit: Fit,
    interpreter: Interpreter,
    failures: dict[str, str],
    options: PrepareOptions,
) -> tuple[Fit | None, str | None]:
    """The model as the copy fits it, and what the edit breaks."""
    cells, needed = edit.applied_to(document.cells), [fit.site.cell, *(x.cell for x in fit.scores)]
    hung = {cell for cell, cause in failures.items() if cause == OUT_OF_TIME} - set(needed)
    short = min(_SECONDS_FOR_A_HUNG_CELL, options.cell_seconds or _SECONDS_FOR_A_HUNG_CELL)
    seconds = {c.name: short if c.name in hung else options.cell_seconds for c in cells}
    with interpreter.running(cells, seconds) as run:
        same = [x for x in fits_of(run) if (x.site, x.name) == (edit.moved_site, fit.name)]
    broken = [f"{cell} ({cause})" for cell, cause in run.failures.items() if cell not in failures]
    if broken or not same:
        return None, broken[0] if broken else f"the fit of the model in {fit.site.cell}"
    return same[0], None
