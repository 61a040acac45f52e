"""An env in which an agent prepares tables for a model. Importing this registers DataPrep-v0."""

import gymnasium

from pipeline.tasks.tables.libraries import require_libraries

require_libraries("Data preparation", "dataprep", "sklearn", "cachetools", "nbformat")
gymnasium.register("DataPrep-v0", entry_point=f"{__name__}.env:DataPrepEnv")
