"""The types of `conf/import_ding.yaml`."""

from dataclasses import dataclass
from typing import Annotated

from pipeline.commands.options import ends_in


@dataclass(frozen=True)
class ImportDingOptions:
    file: str
    out: Annotated[str, ends_in(".yaml")]
