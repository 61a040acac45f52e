"""A script and a notebook that rebuild the pipeline and its test score without Paceline."""

from pathlib import Path
from textwrap import indent

from nbformat import v4
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline

from pipeline.tasks.dataprep.building import preparation, row_filter
from pipeline.tasks.dataprep.estimators import Model
from pipeline.tasks.dataprep.plan import Plan
from pipeline.tasks.dataprep.prepare.source import INDENT, SourceWriter
from pipeline.tasks.dataprep.problem import Problem
from pipeline.tasks.dataprep.scoring import BRIER
from pipeline.tasks.dataprep.standalone import neg_brier_score, rows_to_fit, seeded

TRAIN_FILE, TEST_FILE = "train.parquet", "test.parquet"
_TITLE = (
    f"Fits a prepared model on {TRAIN_FILE}, and scores it on {TEST_FILE}.\n\n"
    "It needs scikit-learn, pandas and pyarrow."
)


def script_and_notebook(
    plan: Plan, problem: Problem, model: Model, metric: str, target: str, steps: list[str]
) -> tuple[bytes, bytes]:
    """`steps` are in plain words, each on one line."""
    writer = SourceWriter()
    writer.name(Path)
    if isinstance(model.spec, str):
        estimator = writer.expression(model.make(problem.task))
    else:
        estimator = writer.call(writer.name(seeded), model.spec)
    builders = [
        "".join(f"# {line}\n" for line in steps)
        + _function("make_preparation", writer.expression(preparation(plan, problem))),
        _function("make_model", estimator),
    ]
    scoring = _scoring(writer, plan, problem, metric, target)
    definitions = [writer.imports(), *writer.helpers, *builders]
    body = f"folder = Path(__file__).parent\n{scoring}"
    main = f'if __name__ == "__main__":\n{indent(body, INDENT)}'
    script = f'"""{_TITLE}\n"""\n\n' + "\n\n\n".join([*definitions, main]) + "\n"
    return script.encode(), _notebook([*definitions, f"folder = Path()\n{scoring}"])


def _function(name: str, expression: str) -> str:
    return f"def {name}():\n{indent(f'return {expression}', INDENT)}"


def _scoring(writer: SourceWriter, plan: Plan, problem: Problem, metric: str, target: str) -> str:
    lines = [
        f"features = pd.read_parquet(folder / {TRAIN_FILE!r})",
        f"test_features = pd.read_parquet(folder / {TEST_FILE!r})",
        f"target = features.pop({target!r}).to_numpy()",
        f"test_target = test_features.pop({target!r}).to_numpy()",
    ]
    if keywords := row_filter(plan, problem):
        options = ", ".join(f"{key}={writer.expression(value)}" for key, value in keywords.items())
        lines.append(f"keep = {writer.name(rows_to_fit)}(features, target, {options})")
        lines.append("features, target = features[keep], target[keep]")
    own = metric == BRIER
    scorer = writer.name(neg_brier_score) if own else writer.call(writer.name(get_scorer), metric)
    lines += [
        f"pipeline = {writer.name(make_pipeline)}(make_preparation(), make_model())",
        "pipeline.fit(features, target)",
        f"score = {scorer}(pipeline, test_features, test_target)",
        f'print("Test {metric}:", score)',
    ]
    return "\n".join(lines)


def _notebook(sources: list[str]) -> bytes:
    """Only fixed text goes into Markdown, which would render a column's name as HTML."""
    cells = [v4.new_markdown_cell(_TITLE, id="cell-0")]  # random ids would differ in each run
    cells += [v4.new_code_cell(source, id=f"cell-{i}") for i, source in enumerate(sources, 1)]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
    return v4.writes(notebook, split_lines=False).encode()
