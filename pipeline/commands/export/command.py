"""The `export` command. Nothing is written until the file has matched the agent."""

import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.commands.export.options import ExportOptions
from pipeline.commands.paths import output_file, run_folder
from pipeline.errors import missing_extra
from pipeline.system.files import write_atomically

if TYPE_CHECKING:  # the options are checked before the slow import of torch
    from pipeline.models.actor import Actor


def export(options: ExportOptions) -> None:
    print(write_onnx(options))


def write_onnx(options: ExportOptions) -> str:
    """Returns a description of the file."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise missing_extra("export", "export")
    run_dir, out = run_folder(options.run), output_file(options.out, "out")
    from pipeline.artifacts.saved_models import open_checkpoint, restore_networks
    from pipeline.models.game import GameModel

    checkpoint = open_checkpoint(run_dir, options.checkpoint)
    model = restore_networks(checkpoint)
    if not isinstance(model, GameModel):
        return _write_actor(model.actor, out, checkpoint, options)
    texts = []
    for group, actor in zip(model.layout.groups, model.actors, strict=True):
        path = out if len(model.actors) == 1 else out.with_stem(f"{out.stem}_{group.name}")
        texts.append(_write_actor(actor, path, checkpoint, options))
        ids = [f"{model.layout.names[agent]} is {i}" for i, agent in enumerate(group.members)]
        if len(ids) > 1:
            texts.append(f"For agent_id, {', '.join(ids)}.")
    return "\n".join(texts)


def _write_actor(
    actor: "Actor", out: Path, checkpoint: dict[str, Any], options: ExportOptions
) -> str:
    from pipeline.commands.export.check import check
    from pipeline.commands.export.graph import AgentGraph, to_onnx
    from pipeline.models.compute import torch_threads

    graph = AgentGraph(actor)
    origin = {"env_id": checkpoint["config"]["env"]["id"], "env_step": str(checkpoint["env_step"])}
    with torch_threads(1):
        data = to_onnx(graph, origin)
        notes = [check(data, graph)]
        if options.agent == "auto" and checkpoint["sampled"]:
            data = to_onnx(AgentGraph(graph.actor, samples=True), origin)
            notes.append(
                "The run scored its sampling agent, so the file samples its actions too. The "
                "check was of the same network acting greedily, which agent=greedy writes."
            )
    write_atomically(out, data)
    lines = [
        f"Wrote {out}: checkpoint '{options.checkpoint}', from step {checkpoint['env_step']:,}."
    ]
    for direction, ports in (("input ", graph.inputs), ("output", graph.outputs)):
        for name, dtype, shape in ports:
            lines.append(
                f"  {direction} {name}: {dtype} [{', '.join(map(str, ('batch', *shape)))}]"
            )
    return "\n".join([*lines, *notes])
