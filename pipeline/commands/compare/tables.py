"""The tables that the terminal and the page share, as rows of plain text under a header row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median

from pipeline.commands.compare.groups import ABSENT, Group, differing_keys, info_keys
from pipeline.commands.compare.runs import Run
from pipeline.system.messages import format_return

Table = list[list[str]]
FEW_SEEDS = 5


def group_table(groups: Sequence[Group]) -> Table:
    keys = info_keys(groups)
    table = [["Group", "Runs", "Final return (IQM)", "95% interval", "Env steps", "Seconds", *keys]]
    for group in groups:
        counts = Counter(run.status for run in group.runs)
        cells = [ABSENT] * 4
        if group.score is not None:
            value, interval = group.score
            cells = [
                format_return(value),
                " to ".join(map(format_return, interval or ())) or ABSENT,
            ]
            for key in ("env_steps", "wall_seconds"):
                cells.append(f"{median(run.summary[key] for run in group.finished):,.0f}")
        for score in map(group.final, keys):
            cells.append(ABSENT if score is None else format_return(score.value))
        runs = ", ".join(f"{count} {status}" for status, count in counts.items())
        table.append([group.label, runs, *cells])
    return table


def remarks(groups: Sequence[Group]) -> list[str]:
    """Caveats to show under the table."""
    lines = []
    if any(1 < len(group.finished) < FEW_SEEDS for group in groups):
        lines.append(f"With fewer than {FEW_SEEDS} seeds, a bootstrap interval is too narrow.")
    for group in groups:
        lines += [f"{run.name}: {run.note}." for run in group.finished if run.note]
        if any("train_return" in run.summary for run in group.finished):
            lines.append(f"{group.label} has no evaluator, so its return is that of training.")
        for name in dict.fromkeys(("return", group.metric)):
            if unscored := [run.name for run in group.finished if run.final(name) is None]:
                lines.append(f"No final {name}, which counts against it: {', '.join(unscored)}.")
        if sampled := [run.name for run in group.finished if "final_agent" in run.summary]:
            lines.append(f"Scored with sampled actions: {', '.join(sampled)}.")
        is_function = group.settings["env.id"].startswith("<")
        if is_function and len(group.runs) > 1 and not all(run.env_facts for run in group.runs):
            lines.append(f"{group.label} has runs that know their env function by name alone.")
        seeds = Counter(str(run.settings["seed"]) for run in group.finished)
        if repeated := [seed for seed, count in seeds.items() if count > 1]:
            lines.append(
                f"{group.label} has more than one run with seed {', '.join(repeated)}, so its "
                "runs are not independent."
            )
    return lines


def settings_table(groups: Sequence[Group]) -> Table:
    keys = differing_keys(groups)
    return [keys] + [[group.settings.get(key, ABSENT) for key in keys] for group in groups]


def run_table(runs: Sequence[Run], groups_by_env: Mapping[str, Sequence[Group]]) -> Table:
    labels = {
        run.name: f"{env_id} {group.label}" if len(groups_by_env) > 1 else group.label
        for env_id, groups in groups_by_env.items()
        for group in groups
        for run in group.runs
    }
    table = [["Run", "Status", "Group", "Seed", "Env steps", "Final", "Best", "Note"]]
    for run in runs:
        seed = str(run.settings.get("seed", ABSENT))
        steps = ABSENT if run.env_steps is None else f"{run.env_steps:,.0f}"
        returns = [
            format_return(run.summary[key]) if run.summary.get(key) is not None else ABSENT
            for key in ("final_return", "best_return")
        ]
        note = "reached env.stop_value" if run.summary.get("stop_reason") == "stop_value" else ""
        group = labels.get(run.name, ABSENT)
        table.append([run.name, run.status, group, seed, steps, *returns, run.note or note])
    return table


def as_text(title: str, table: Table, notes: Sequence[str] = ()) -> str:
    """Columns in line, without those that are empty."""
    columns = [
        [_printable(cell) for cell in column]
        for column in zip(*table, strict=True)
        if set(column[1:]) - {ABSENT, ""}
    ]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    rows = ["  " + "  ".join(row).rstrip() for row in zip(*padded, strict=True)]
    return "\n".join([_printable(title), *rows, *(f"  {_printable(line)}" for line in notes), ""])


def _printable(text: str) -> str:
    """Escapes control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
