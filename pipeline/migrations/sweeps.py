"""Upgrading a study that an older Optuna stored. Release 0.1 searched with Optuna 2.10.

Unlike a run, a study is upgraded on disk, because the search goes on to write to it.
"""

import logging
import warnings
from pathlib import Path

from optuna.storages import RDBStorage
from sqlalchemy import make_url

from pipeline.system.files import write_atomically
from pipeline.system.messages import logger


def upgrade_study(url: str) -> None:
    """Upgrades an SQLite file that has an old schema, and keeps a copy of it as it was.

    Other people may be using a database server. Optuna refuses an old one, and names the command
    that upgrades it.
    """
    address = make_url(url)
    if address.get_backend_name() != "sqlite" or not address.database:
        return
    path = Path(address.database)
    if not path.is_file() or path.stat().st_size == 0:
        return
    storage = RDBStorage(url, skip_compatibility_check=True, skip_table_creation=True)
    version = storage.get_current_version()
    if version == storage.get_head_version() or version not in storage.get_all_versions():
        return

    backup = path.with_name(f"{path.name}.{version}.bak")
    write_atomically(backup, path.read_bytes())
    # If the root logger has no handler, Optuna's upgrade sets up logging anew and silences ours.
    handler = logging.NullHandler()
    logging.getLogger().addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # about the classes that it replaces
            storage.upgrade()
    finally:
        logging.getLogger().removeHandler(handler)
    logger.info(f"Upgraded {path} for this version of Optuna. The old file is kept as {backup}.")
