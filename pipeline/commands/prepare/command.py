"""`prepare` works on a table, or on a notebook that already reads one."""

import sys
from pathlib import Path
from typing import Any

from pipeline.commands.prepare.options import PrepareOptions
from pipeline.errors import ConfigError

_ONLY_FOR_TABLES = ("table", "target", "task", "ignore", "keep", "group", "time")


def prepare(options: PrepareOptions) -> dict[str, Any]:
    if options.notebook is not None:
        if given := [key for key in _ONLY_FOR_TABLES if getattr(options, key)]:
            raise ConfigError(f"{given[0]} is for a table. A notebook chooses its own data.")
        if sys.platform == "win32":
            raise ConfigError("notebook: on Windows it could change your files. Run this in WSL.")
        from pipeline.commands.prepare.notebook import prepare_notebook

        return prepare_notebook(Path(options.notebook).expanduser(), options)
    if options.table is None or options.target is None:
        raise ConfigError("Give table=FILE and target=COLUMN, or notebook=FILE.")
    from pipeline.commands.prepare.table import prepare_table

    return prepare_table(options)
