"""Adam and gradient clipping over one flat vector.

Small networks spend their time on calls, not arithmetic. One vector makes a step a handful of
calls, and one exchange between learners. It also spares `torch.optim`'s seconds of imports.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

BETAS = (0.9, 0.999)

ParameterState = dict[str, Tensor]  # "mean", "square" and "steps"


class Gradient(NamedTuple):
    values: Tensor  # flat, in the order of the parameters
    reached: Sequence[bool]  # for each parameter, whether the loss depends on it


class FlatAdam:
    """A parameter that a loss does not reach stands still, and so do its moments."""

    def __init__(self, parameters: Mapping[str, nn.Parameter], epsilon: float) -> None:
        """The parameters become views of `weights`, so move them to their device first."""
        self._parameters = dict(parameters)
        self._epsilon = epsilon
        self.weights = torch.cat([value.detach().flatten() for value in parameters.values()])
        sizes = [value.numel() for value in parameters.values()]
        bounds = itertools.accumulate(sizes, initial=0)
        self._spans = [slice(start, stop) for start, stop in itertools.pairwise(bounds)]
        for parameter, span in zip(parameters.values(), self._spans, strict=True):
            parameter.data = self.weights[span].view_as(parameter)
        self.mean = torch.zeros_like(self.weights)
        self.square = torch.zeros_like(self.weights)
        self.steps = self.weights.new_zeros(len(sizes), dtype=torch.float64)  # of each parameter
        self.moves_as_one = True  # until a loss leaves out some parameter

    def gradient(self, loss: Tensor, keep_graph: bool = False) -> Gradient:
        parameters = list(self._parameters.values())
        parts = torch.autograd.grad(loss, parameters, retain_graph=keep_graph, allow_unused=True)
        flat_parts = [
            parameter.new_zeros(parameter.numel()) if part is None else part.reshape(-1)
            for parameter, part in zip(parameters, parts, strict=True)
        ]
        return Gradient(torch.cat(flat_parts), [part is not None for part in parts])

    def step(self, gradient: Gradient, learning_rate: Tensor, gate: Tensor | float = 1.0) -> None:
        """Move the weights, or with a `gate` of 0 change nothing. This uses up `gradient`."""
        self.moves_as_one = self.moves_as_one and all(gradient.reached)
        if self.moves_as_one:
            self.steps.add_(gate)
            self._step_span(slice(None), gradient.values, self.steps[0], learning_rate, gate)
            return
        for index, span in enumerate(self._spans):
            if gradient.reached[index]:
                steps = self.steps[index].add_(gate)
                self._step_span(span, gradient.values[span], steps, learning_rate, gate)

    def state_dict(self) -> dict[str, ParameterState]:
        """Return each parameter's state under its name."""
        return {
            name: {
                "mean": self.mean[self._spans[index]].view_as(parameter),
                "square": self.square[self._spans[index]].view_as(parameter),
                "steps": self.steps[index],
            }
            for index, (name, parameter) in enumerate(self._parameters.items())
        }

    def load_state_dict(self, state: Mapping[str, ParameterState]) -> None:
        """`state` may hold other optimisers' parameters too."""
        for name, own in self.state_dict().items():
            for key, tensor in own.items():
                tensor.copy_(state[name][key])
        self.moves_as_one = bool((self.steps == self.steps[0]).all())

    def _step_span(
        self,
        span: slice,
        gradient: Tensor,
        steps: Tensor,
        learning_rate: Tensor,
        gate: Tensor | float,
    ) -> None:
        """Take weights -= learning_rate · m̂ / (√v̂ + epsilon), with the bias-corrected moments."""
        steps = steps.clamp(min=1)
        mean_bias = 1 - BETAS[0] ** steps
        root_bias = (1 - BETAS[1] ** steps).sqrt()
        step_size = (-learning_rate * gate * root_bias / mean_bias).float()
        mean = self.mean[span].lerp_(gradient, (1 - BETAS[0]) * gate)
        square = self.square[span].lerp_(gradient.mul_(gradient), (1 - BETAS[1]) * gate)
        # The root of an exact zero, as dead units leave, takes eight times as long.
        root = square.clamp(min=1e-37).sqrt_()
        denominator = root.add_((self._epsilon * root_bias).float())
        self.weights[span].addcdiv_(mean * step_size, denominator)


def clip_gradient(gradient: Tensor, kind: str | None, limit: float) -> Tensor:
    """Clip in place, and return the norm before clipping."""
    norm = torch.linalg.vector_norm(gradient)
    if kind == "clip_norm":
        gradient.mul_((limit / (norm + 1e-6)).clamp(max=1))
    elif kind == "clip_value":
        gradient.clamp_(-limit, limit)
    return norm
