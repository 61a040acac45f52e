"""The agent as one function of tensors, and that function in ONNX."""

import contextlib
import logging
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from pipeline.errors import RunError
from pipeline.models.actor import Actor
from pipeline.spaces.actions import ActionCodec, ActionLeaf
from pipeline.spaces.observations import MASK_KEY, Field
from pipeline.spaces.tree import Path

OPSET = 18
_MOST_ROUNDING = 0.01  # of an input, in its standard deviations


class Port(NamedTuple):
    """An input or output of the file. Its shape leaves out the batch."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...]


class AgentGraph(nn.Module):
    """From the tensors of `inputs` to those of `outputs`."""

    def __init__(self, actor: Actor, samples: bool = False) -> None:
        super().__init__()
        self._samples = samples
        self.actor = actor
        layout = actor.layout
        self.decoders = nn.ModuleList(_Decoder(layout.codec, leaf) for leaf in layout.codec.leaves)
        self.observations = [
            Port(_name("observation", field.path), _dtype(actor, field), field.space.shape)
            for field in layout.fields
        ]
        self.masks = [
            Port(_name(MASK_KEY, path), np.dtype(bool), tuple(shape))
            for path, shape in layout.masks
        ]
        self.inputs = self.observations + self.masks
        self.outputs = [
            Port(_name("action", leaf.path), leaf.space.dtype, leaf.space.shape)
            for leaf in layout.codec.leaves
        ]
        if actor.hidden_size:
            self.inputs.append(Port("memory", np.dtype(np.float32), (actor.hidden_size,)))
            self.outputs.append(self.inputs[-1]._replace(name="next_memory"))
        self.eval()

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        actor = self.actor
        count = len(self.observations)
        raw = {field.key: tensors[i] for i, field in enumerate(actor.layout.fields)}
        if self.masks:
            masks = tensors[count : count + len(self.masks)]
            raw[MASK_KEY] = torch.cat([mask.flatten(1) for mask in masks], dim=1)
        hidden = tensors[-1] if actor.hidden_size else actor.initial_hidden(tensors[0].shape[0])
        distribution, hidden = actor.act(actor.normaliser(raw), hidden)
        rows = (
            distribution.sample(torch.default_generator) if self._samples else distribution.mode()
        )
        actions = tuple(decoder(rows) for decoder in self.decoders)
        return (*actions, hidden) if actor.hidden_size else actions


class _Decoder(nn.Module):
    """`ActionCodec.decode` for one leaf. It avoids float64 where it can, as some runtimes must."""

    def __init__(self, codec: ActionCodec, leaf: ActionLeaf) -> None:
        super().__init__()
        self._columns, self._shape = leaf.columns, leaf.space.shape
        self._dtype = torch.from_numpy(np.zeros(0, leaf.space.dtype)).dtype
        self._choice = not isinstance(leaf.space, spaces.Box)
        box_dtype = torch.float32 if self._dtype == torch.float32 else torch.float64
        self._scale, self._offset, self._low, self._high = (
            torch.tensor(values[leaf.columns]).to(torch.int64 if self._choice else box_dtype)
            for values in (codec.scale, codec.offset, codec.low, codec.high)
        )

    def forward(self, rows: Tensor) -> Tensor:
        values = rows[:, self._columns].to(self._offset.dtype)
        if self._choice:
            values = values + self._offset
        else:
            values = (values * self._scale + self._offset).maximum(self._low).minimum(self._high)
            values = values if self._dtype.is_floating_point else values.round()
        return values.to(self._dtype).reshape(-1, *self._shape)


def to_onnx(graph: AgentGraph, metadata: dict[str, str]) -> bytes:
    # Torch would take a batch of one for a constant.
    example = tuple(torch.from_numpy(np.zeros((2, *p.shape), p.dtype)) for p in graph.inputs)
    batch = torch.export.Dim("batch")
    try:
        with _quiet():
            program: Any = torch.onnx.export(
                graph,
                example,
                input_names=[port.name for port in graph.inputs],
                output_names=[port.name for port in graph.outputs],
                dynamic_shapes=(tuple({0: batch} for _ in example),),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise RunError(f"Torch cannot express this model in ONNX: {cause}") from None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    program.model.metadata_props.update(metadata)
    return program.model_proto.SerializeToString()


def _dtype(actor: Actor, field: Field) -> np.dtype:
    """Float64 only where the env gives more digits than float32 has, and the agent needs them."""
    standardiser = actor.normaliser.by_key().get(field.key)
    if standardiser is not None and not np.can_cast(field.space.dtype, np.float32):
        rounding = np.spacing(standardiser.origin.abs().numpy()) * standardiser.scale.numpy()
        if rounding.max() > _MOST_ROUNDING:
            return np.dtype(np.float64)
    return np.dtype(field.network_dtype)


def _name(root: str, path: Path) -> str:
    return "/".join(map(str, (root, *path)))


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter's warnings are about its own workings. Our check says if the file is right."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
