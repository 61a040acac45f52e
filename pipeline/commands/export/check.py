"""Holding an ONNX file to the agent that it was made from."""

import numpy as np
import onnxruntime
import torch

from pipeline.commands.export.graph import AgentGraph
from pipeline.errors import RunError
from pipeline.models.actor import Actor
from pipeline.spaces.observations import MASK_KEY, Arrays, Field, category_sizes

BATCH_SIZES = (1, 99, *[100] * 9)
TOLERANCE = 1e-4  # of a value's own scale: rounding stays well below it, and a fault does not
MAX_TIES = 2  # two options can be so close that rounding picks between them
EXTREME_SHARE, EXTREME_FACTOR = 0.1, 1e3


def check(data: bytes, graph: AgentGraph) -> str:
    """A sentence on how well the two agree. Raises if they do not."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    actor = graph.actor
    rng = np.random.default_rng(0)
    hidden = np.zeros((max(BATCH_SIZES), actor.hidden_size), np.float32)
    largest = 0.0
    ties = 0
    session = None
    for count in BATCH_SIZES:
        raw = {
            field.key: _observations(actor, field, count, rng).astype(port.dtype)
            for field, port in zip(actor.layout.fields, graph.observations, strict=True)
        }
        masks = [rng.random((count, *port.shape)) < 0.6 for port in graph.masks]
        arrays = [*raw.values(), *masks, hidden[:count]]
        feed = {port.name: array for port, array in zip(graph.inputs, arrays, strict=False)}
        try:
            session = session or onnxruntime.InferenceSession(
                data, options, ["CPUExecutionProvider"]
            )
            given = session.run(None, feed)
        except Exception as error:  # its errors share no other base
            raise RunError(f"onnxruntime cannot run the export: {error}") from None
        if masks:
            raw[MASK_KEY] = np.concatenate([mask.reshape(count, -1) for mask in masks], axis=1)
        expected, input_size = _agent_outputs(actor, raw, hidden[:count])
        gap, tied = _compare(graph, given, expected, input_size)
        largest = max(largest, gap)
        ties += tied
        if actor.hidden_size:
            hidden[:count] = expected[-1]
    if ties > MAX_TIES:
        raise _mismatch(f"it chose another action for {ties} of {sum(BATCH_SIZES):,} observations")
    near_ties = f", apart from {ties} near-tied choices" if ties else ""
    return (
        f"onnxruntime matches the agent on {sum(BATCH_SIZES):,} observations, some extreme: "
        f"the largest difference is {largest:.1g}{near_ties}."
    )


@torch.no_grad()
def _agent_outputs(
    actor: Actor, raw: Arrays, hidden: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """What `Agent.act` computes, and the size of each row's largest input to the network."""
    inputs = actor.inputs(raw)
    distribution, next_hidden = actor.act(inputs, torch.tensor(hidden))
    outputs = actor.layout.codec.decode(distribution.mode().numpy())
    floats = [x.reshape(len(hidden), -1) for x in inputs.values() if x.is_floating_point()]
    size = torch.cat([torch.ones(len(hidden), 1), *floats], dim=1).abs().amax(dim=1)
    if actor.hidden_size:
        outputs.append(next_hidden.numpy())
    return outputs, size.numpy()


def _compare(
    graph: AgentGraph, given: list[np.ndarray], expected: list[np.ndarray], input_size: np.ndarray
) -> tuple[float, int]:
    """The largest difference between numbers, and how many rows differ in a choice."""
    codec = graph.actor.layout.codec
    count = len(input_size)
    scales = [codec.scale[leaf.columns] for leaf in codec.leaves] + [1.0]
    tied = np.zeros(count, bool)
    numbers = []
    for port, ours, theirs, scale in zip(graph.outputs, given, expected, scales, strict=False):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            raise _mismatch(f"'{port.name}' is {ours.dtype} {ours.shape}, not {theirs.shape}")
        ours, theirs = (array.reshape(count, -1).astype(float) for array in (ours, theirs))
        if port.dtype.kind == "f":
            # Rounding grows with the inputs, which nothing bounds without env.norm_obs.
            unit = scale * np.maximum(input_size[:, None] / 10, 1) + np.abs(theirs)
            numbers.append((port.name, np.abs(ours - theirs), TOLERANCE * unit))
        else:
            tied |= (ours != theirs).any(axis=1)
    for name, gaps, limits in numbers:
        if not (gaps <= limits)[~tied].all():
            raise _mismatch(f"'{name}' is off by up to {gaps[~tied].max():.2g}")
    return max((gaps[~tied].max(initial=0) for _, gaps, _ in numbers), default=0), int(tied.sum())


def _observations(actor: Actor, field: Field, count: int, rng: np.random.Generator) -> np.ndarray:
    space, shape = field.space, (count, *field.space.shape)
    if field.kind == "category":
        values = space.start + rng.integers(category_sizes(space).astype(np.int64), size=shape)
    elif field.kind in ("image", "bits") or field.is_boolean_grid:
        values = rng.integers(256 if field.kind == "image" else 2, size=shape)
    else:
        values = rng.normal(size=shape)
        values[rng.random(count) < EXTREME_SHARE] *= EXTREME_FACTOR
        # Around what training saw, or the normaliser's clipping would hide everything behind it.
        if seen := actor.normaliser.by_key().get(field.key):
            scale = seen.scale.numpy()
            values = (
                values / np.where(scale > 0, scale, 1) + seen.mean.numpy() + seen.origin.numpy()
            )
    return values


def _mismatch(detail: str) -> RunError:
    return RunError(f"The export does not match the agent, so no file was written: {detail}.")
