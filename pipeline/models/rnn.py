"""A GRU or LSTM whose whole hidden state is one row for each env."""

import torch
from torch import Tensor, nn


class RNN(nn.Module):
    """A skip connection joins its input to its output, so the policy can react to it directly."""

    def __init__(self, kind: str, input_size: int, width: int) -> None:
        super().__init__()
        self._width = width
        self._is_lstm = kind == "lstm"
        cell_class = nn.LSTMCell if self._is_lstm else nn.GRUCell
        self.cell = cell_class(input_size, width)
        for name, parameter in self.cell.named_parameters():
            if "bias" in name:
                nn.init.zeros_(parameter)
            else:
                nn.init.orthogonal_(parameter)
        # The second gate of either cell keeps the old state. Start it open, so that cues last.
        self.cell.bias_hh.data[width : 2 * width] = 1
        self.hidden_size = 2 * width if self._is_lstm else width
        self.output_size = input_size + width

    def step(self, features: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output and the next hidden state, for (B, F) features and (B, H) state."""
        parts = self._advance(features, hidden.split(self._width, dim=1))
        return torch.cat([features, parts[0]], dim=1), torch.cat(parts, dim=1)

    def unroll(self, features: Tensor, hidden: Tensor, first: Tensor) -> Tensor:
        """Return the outputs for (L × B, F) features. The state is cleared at `first` (L, B)."""
        parts = hidden.split(self._width, dim=1)
        steps = features.unflatten(0, first.shape)
        keeps = (~first).unsqueeze(2).float()
        outputs = []
        for step, keep in zip(steps, keeps, strict=True):
            parts = self._advance(step, tuple(part * keep for part in parts))
            outputs.append(parts[0])
        return torch.cat([features, torch.cat(outputs)], dim=1)

    def _advance(self, features: Tensor, parts: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        if self._is_lstm:
            return self.cell(features, parts)
        return (self.cell(features, parts[0]),)
