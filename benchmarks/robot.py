"""The robot of the manual's page, as files that can be imported."""

import re
from pathlib import Path

ENV_ID = "nudge:Nudge-v0"
_PAGE = Path(__file__).parents[1] / "docs" / "robot.md"


def write_robot(folder: Path) -> None:
    for block, name in re.findall(
        r"```\w+\n((?:#|<!--) (\S+).*?)```", _PAGE.read_text(), re.DOTALL
    ):
        (folder / name).write_text(block)
