"""`prepare notebook=`: preparation steps for the model in a notebook or a script."""

from pipeline.tasks.tables.libraries import require_libraries

require_libraries("Editing a notebook", "dataprep", "nbclient")
