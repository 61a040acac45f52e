"""The manual's examples run as they are printed, but for a smaller budget."""

import re
import shlex
import sys
from pathlib import Path

import pytest

import pipeline
from entry import onpolicy
from tests.support.rig import ROOT, metrics


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run_examples(page, monkeypatch, *overrides):
    """Save each block that begins with a file name, and run each command."""
    for block in blocks(page, "(?:python|yaml)"):
        path = Path(block.splitlines()[0].removeprefix("# "))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for index, block in enumerate(blocks(page, "sh")):
        words = shlex.split(block.replace("\\\n", " "))
        assert words[:3] == ["python", "-m", "entry.onpolicy"]
        monkeypatch.setattr(sys, "argv", [*words[2:], *overrides, f"hydra.run.dir=run{index}"])
        onpolicy.main()
        yield metrics(f"run{index}", "train_return")


def test_bringing_your_own_env(monkeypatch):
    examples = run_examples(
        "your-env.md", monkeypatch, "max_env_step=8192", "evaluator.n_episode=1"
    )
    shop, _ = examples
    assert shop[-1]["train_return"] > shop[0]["train_return"] + 2
    assert pipeline.load_agent("run1").act([[0.0] * 6] * 2) in range(3)


def test_adding_an_algorithm(monkeypatch):
    [rows] = run_examples("new-algorithm.md", monkeypatch, "max_env_step=12800")
    assert rows[-1]["train_return"] > 1.5 * rows[0]["train_return"]


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{p.name}" for p in sorted((ROOT / "docs").glob("*.md")))]
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", (ROOT / page).read_text())
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []
