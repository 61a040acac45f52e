"""Adam and gradient clipping over one flat vector.

Small networks spend their time on calls, not arithmetic. One vector makes a step a handful of
calls, and one exchange between learners. It also spares `torch.optim`'s seconds of imports.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

BETAS = (0.9, 0.999)


class FlatAdam:
    def __init__(self, parameters: Iterable[nn.Parameter], epsilon: float = 1e-8) -> None:
        """The parameters become views of `weights`, so move them to their device first."""
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.weights = torch.cat([parameter.detach().flatten() for parameter in self._parameters])
        sizes = [parameter.numel() for parameter in self._parameters]
        for parameter, view in zip(self._parameters, self.weights.split(sizes), strict=True):
            parameter.data = view.view_as(parameter)
        self._mean, self._square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self._gradient = torch.empty_like(self.weights)  # fresh pages cost more than the copy
        self._epsilon, self.steps = epsilon, 0

    def gradient(self, loss: Tensor) -> Tensor:
        """Valid until the next call."""
        parts = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        return torch.cat([part.reshape(-1) for part in parts], out=self._gradient)

    def step(self, gradient: Tensor, learning_rate: float) -> None:
        """Uses up `gradient`: its memory serves as scratch space."""
        self.steps += 1
        mean_bias, square_bias = (1 - beta**self.steps for beta in BETAS)
        self._mean.lerp_(gradient, 1 - BETAS[0])
        self._square.lerp_(gradient.mul_(gradient), 1 - BETAS[1])
        # The root of an exact zero, as dead units leave, takes eight times as long.
        root = torch.clamp(self._square, min=1e-37, out=gradient).sqrt_()
        denominator = root.add_(self._epsilon * square_bias**0.5)
        self.weights.addcdiv_(
            self._mean, denominator, value=-learning_rate * square_bias**0.5 / mean_bias
        )

    def state_dict(self) -> dict[str, Any]:
        return {"mean": self._mean, "square": self._square, "steps": self.steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._mean.copy_(state["mean"])
        self._square.copy_(state["square"])
        self.steps = state["steps"]


def clip_gradient(gradient: Tensor, kind: str | None, limit: float) -> Tensor:
    """Clip in place. Returns the norm before clipping."""
    norm = torch.linalg.vector_norm(gradient)
    if kind == "clip_norm":
        gradient.mul_((limit / (norm + 1e-6)).clamp(max=1))
    elif kind == "clip_value":
        gradient.clamp_(-limit, limit)
    return norm
