"""A saved agent as the proposer of a search."""

from importlib import resources
from pathlib import Path

from pipeline.commands.paths import run_folder
from pipeline.commands.prepare.options import PrepareOptions
from pipeline.errors import RunError
from pipeline.tasks.dataprep import workbench
from pipeline.tasks.dataprep.prepare.search import Proposer

BUILT_IN_AGENT = Path(str(resources.files("pipeline.tasks.dataprep") / "assets" / "agent.pt"))


def load_proposer(options: PrepareOptions, columns: int) -> tuple[Proposer, list[str]]:
    """The agent, rebuilt for this table's width, and the checksums of the tables it has seen."""
    # Torch is slow to import, and a mistake in the table should be answered first.
    from pipeline.artifacts.agent import Agent
    from pipeline.artifacts.checkpoints import read_checkpoint
    from pipeline.artifacts.saved_models import open_checkpoint, restore_model
    from pipeline.models.compute import torch_threads
    from pipeline.spaces.layout import Layout

    if options.run is None:
        saved = read_checkpoint(BUILT_IN_AGENT)
    else:
        saved = open_checkpoint(run_folder(options.run), options.checkpoint)
    env, model = saved["config"]["env"], saved["config"]["model"]
    if "tables" not in (provenance := saved["provenance"]):
        raise RunError(f"{options.run} was trained on {env['id']}, not on env=dataprep.")
    if model["type"] != "columns" or env["wrappers"]:
        raise RunError(f"{options.run} needs model=columns and no env.wrappers to fit any table.")
    pool = env["kwargs"].get("operator_pool", 1)
    observations = workbench.observation_space(columns, pool)
    mask = observations["action_mask"].sample()
    layout = Layout.from_sample(observations, workbench.action_space(columns, pool), mask)
    agent = Agent(restore_model(saved | {"spaces": layout.to_plain()}))
    seen = list(provenance["tables"].values())
    return Proposer(torch_threads(1)(agent.act), pool), seen
