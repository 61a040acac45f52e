import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from pipeline.commands.compare.curves import band
from pipeline.commands.compare.groups import group_runs
from pipeline.commands.compare.runs import find_runs
from pipeline.config.yaml_files import dump_yaml
from tests.support.commands import call
from tests.support.rig import toy, train


def write_run(folder, seed=0, final=None, env="A-v0", policy="ppo", **learner):
    """With no `final`, the run is unfinished."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    config = {"seed": seed, "env": {"id": env}, "policy": {"type": policy}, "learner": learner}
    (folder / "config.yaml").write_text(dump_yaml(config))
    row = {"env_step": 10, "wall_seconds": 1, "eval_return": final or 1e6}
    (folder / "metrics.jsonl").write_text(json.dumps(row) + "\n")
    if final is not None:
        summary = {"final_return": final, "best_return": final, "env_steps": 10, "wall_seconds": 1}
        (folder / "summary.json").write_text(json.dumps(summary))
    return folder


class Page(HTMLParser):
    def __init__(self, path="compare.html"):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    @property
    def charts(self):
        return [attributes["alt"] for tag, attributes in self.tags if tag == "img"]


def test_a_real_run_gets_every_chart_on_a_page_that_needs_no_other_file(tmp_path, capsys):
    train(tmp_path / "run", *toy("Counter"))
    call("compare", "runs=run", "out=page.html")
    page = Page("page.html")
    assert re.search(r"ppo +1 finished +3 +96 ", capsys.readouterr().out)
    for word in ("steps", "wall time", "KL", "Clip fraction", "Entropy", "Explained variance"):
        assert any(word in title for title in page.charts)
    links = [
        value for _, pairs in page.tags for key, value in pairs.items() if key in ("src", "href")
    ]
    assert links and all(link.startswith("data:") for link in links)


def test_only_finished_runs_count_and_the_others_are_shown_as_they_are(capsys):
    for seed, final in enumerate([0, 20, 30, 1000]):
        write_run(f"sweep/{seed}", seed, final, rate=0.1)
    write_run("sweep/other", final=50, rate=0.2)
    write_run("sweep/running", 4, rate=0.1)
    (write_run("sweep/crashed", 5, rate=0.1) / "error.txt").write_text("Env 3 gave NaN.\n")
    (write_run("sweep/damaged", 6, 7, rate=0.3) / "summary.json").write_text("{")
    with Path("sweep/other/metrics.jsonl").open("a") as file:
        file.write('[]\n{"env_st')
    Path("sweep/refused").mkdir()
    Path("sweep/refused/error.txt").write_text("seed must be at least 0.\n")
    call("compare", "runs=[sweep,sweep/0,sweep/r*]")
    printed, page = capsys.readouterr().out, Page()
    assert re.search(r"rate=0.2 +1 finished +50.0 +- ", printed)
    assert re.search(r"rate=0.1 +4 finished, 1 failed, 1 unfinished +25.0 +0 to 1000.0", printed)
    for line in (
        "running +unfinished",
        "crashed +failed.*NaN",
        "refused +failed",
        "damaged +unread",
    ):
        assert re.search(line, printed)
    assert printed.count("cannot be read") == 1 and "sweep/other: some or all of" in printed
    assert "Env 3 gave NaN." in page.text and "summary.json is damaged" in page.text
    assert len(page.charts) == 2  # these runs have no diagnostics


def test_names_stay_text(capsys):
    name = "<img src=x onerror=alert(1)>&amp; $runs"
    run = write_run(f"runs/{name}\x1b[2J", env="<script>env", rate="<script>rate")
    (run / "error.txt").write_text("<script>error")
    write_run("runs/plain", env="<script>env", rate=1)
    call("compare", "runs=runs")
    page = Page()
    assert all(text in page.text for text in (name, "<script>env", "<script>rate", "<script>error"))
    assert not [tag for tag, pairs in page.tags if tag == "script" or "onerror" in pairs]
    assert "\x1b" not in capsys.readouterr().out


def test_groups_stay_within_an_env_and_are_named_by_enough_keys():
    write_run("runs/a", final=1, policy="a2c", a=1, b=1, c=1, rate=0.00123456789012)
    write_run("runs/b", final=3, policy="ppo", a=2, b=2, c=2, rate=0.00123456789012)
    write_run("runs/c", final=2, policy="ppo", a=2, b=2, c=2, rate=0.5)
    write_run("runs/d", final=9, env="B-v0")
    groups = group_runs(find_runs(["runs"]))
    assert [group.label for group in groups["B-v0"]] == ["ppo"]
    assert [group.label for group in groups["A-v0"]] == [
        "policy.type=ppo learner.rate=0.001235",
        "policy.type=ppo learner.rate=0.5",
        "policy.type=a2c learner.rate=0.001235",
    ]


@pytest.mark.parametrize(("hold", "last"), [(True, 70), (False, 40)])
def test_a_band_interpolates_and_can_hold_a_run_that_stopped_early(hold, last):
    early, late = np.array([[10, 0], [20, 100]]), np.array([[0, 0], [40, 40]])
    x, middle, low, high = band([early, late], hold)
    assert (x.tolist(), middle.tolist()) == ([10, 20, 40], [5, 60, last])
    assert (low[1], high[1]) == (20, 100)


@pytest.mark.parametrize(
    ("runs", "message"),
    [("nowhere", "no folder nowhere"), (".", "holds none"), ("[]", "at least one folder")],
)
def test_mistakes_are_named(runs, message):
    with pytest.raises(SystemExit, match=message):
        call("compare", f"runs={runs}")


def test_a_run_that_lacks_a_key_is_grouped_with_one_that_leaves_it_null():
    write_run("runs/old", 0, final=1, rate=1)
    write_run("runs/new", 1, final=3, rate=1, added=None)
    write_run("runs/other", 2, final=0, rate=1, added=5)
    groups = group_runs(find_runs(["runs"]))["A-v0"]
    assert [(len(group.runs), group.score.value) for group in groups] == [(2, 2), (1, 0)]


def test_a_run_with_no_final_score_counts_against_its_group(capsys):
    write_run("runs/lucky", 0, final=10, rate=1)
    summary = write_run("runs/unlucky", 1, final=10, rate=1) / "summary.json"
    summary.write_text(summary.read_text().replace('"final_return": 10', '"final_return": null'))
    write_run("runs/steady", 0, final=6, rate=2)
    call("compare", "runs=runs")
    printed = capsys.readouterr().out
    assert re.search(r"rate=2 +1 finished +6 .*\n.*rate=1 +2 finished +5 ", printed)
    assert "No final return, which counts against it: runs/unlucky" in printed


def test_a_value_that_the_last_evaluation_lacks_is_not_taken_from_an_earlier_one():
    with (write_run("run", final=1) / "metrics.jsonl").open("a") as file:
        print(json.dumps({"env_step": 5, "wall_seconds": 1, "eval_info/lap": 3}), file=file)
    [run] = find_runs(["run"])
    assert run.final("lap") is None


def test_a_vast_metrics_file_does_not_hold_up_the_other_runs():
    write_run("runs/good", final=1)
    with (write_run("runs/vast", final=1) / "metrics.jsonl").open("ab") as file:
        file.truncate(2 * 10**7)
    assert [run.status for run in find_runs(["runs"])] == ["finished", "unreadable"]
