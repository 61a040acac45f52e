"""The types of `conf/compare.yaml`."""

from dataclasses import dataclass
from typing import Annotated

from pipeline.commands.options import ends_in
from pipeline.system.validation import rule


@dataclass(frozen=True)
class CompareOptions:
    runs: Annotated[tuple[str, ...], rule(len, "at least one folder")]
    out: Annotated[str, ends_in(".html")]
