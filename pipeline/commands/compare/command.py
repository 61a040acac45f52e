"""The `compare` command."""

from pipeline.commands.compare.groups import group_runs
from pipeline.commands.compare.options import CompareOptions
from pipeline.commands.compare.page import render_page
from pipeline.commands.compare.runs import find_runs
from pipeline.commands.compare.tables import as_text, group_table, remarks, run_table
from pipeline.commands.paths import output_file
from pipeline.system.files import write_atomically


def compare(options: CompareOptions) -> None:
    runs = find_runs(options.runs)
    out = output_file(options.out, "out")
    groups_by_env = group_runs(runs)
    for env_id, groups in groups_by_env.items():
        print(as_text(env_id, group_table(groups), remarks(groups)))
    if left_out := [run for run in runs if run.status != "finished"]:
        print(as_text("Left out of the statistics", run_table(left_out, groups_by_env)))
    write_atomically(out, render_page(runs, groups_by_env).encode(errors="replace"))
    print(f"Wrote {out}")
