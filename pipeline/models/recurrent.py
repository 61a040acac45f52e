"""`model=recurrent`: a GRU or LSTM whose whole state is one row for each env."""

import torch
from torch import Tensor, nn

from pipeline.config.schema import RecurrentModelConfig
from pipeline.models.architecture import Architecture


class RecurrentArchitecture(Architecture):
    config: RecurrentModelConfig

    def rnn(self, input_size: int) -> nn.Module:
        return RNN(self.config, input_size)


class RNN(nn.Module):
    """A skip connection joins its input to its output, so the policy can react to it directly."""

    def __init__(self, config: RecurrentModelConfig, input_size: int) -> None:
        super().__init__()
        self._hidden, self._lstm = config.rnn_hidden_size, config.rnn_type == "lstm"
        self.cell = (nn.LSTMCell if self._lstm else nn.GRUCell)(input_size, self._hidden)
        for name, parameter in self.cell.named_parameters():
            (nn.init.zeros_ if "bias" in name else nn.init.orthogonal_)(parameter)
        # The second gate of either cell keeps the old state. Start it open, so that cues last.
        self.cell.bias_hh.data[self._hidden : 2 * self._hidden] = 1
        self.state_size = self._hidden * (2 if self._lstm else 1)
        self.output_size = input_size + self._hidden

    def step(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """(B, F) features and (B, H) state to the output and the next state."""
        parts = self._advance(features, state.split(self._hidden, dim=1))
        return torch.cat([features, parts[0]], dim=1), torch.cat(parts, dim=1)

    def unroll(self, features: Tensor, state: Tensor, first: Tensor) -> Tensor:
        """The outputs for (L × B, F) features. The state is cleared where `first` (L, B) is set."""
        parts, outputs = state.split(self._hidden, dim=1), []
        steps = features.unflatten(0, first.shape)
        for step, keep in zip(steps, (~first).unsqueeze(2).float(), strict=True):
            parts = self._advance(step, tuple(part * keep for part in parts))
            outputs.append(parts[0])
        return torch.cat([features, torch.cat(outputs)], dim=1)

    def _advance(self, features: Tensor, parts: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return self.cell(features, parts) if self._lstm else (self.cell(features, parts[0]),)
