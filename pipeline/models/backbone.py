"""The front of an actor or a critic: an encoder, and the RNN after it if there is one."""

from torch import Tensor, nn

from pipeline.models.architecture import Architecture
from pipeline.rl.data import Batch, Observations


class Backbone(nn.Module):
    def __init__(self, architecture: Architecture, layer_norm: bool = False) -> None:
        super().__init__()
        self.encoder = architecture.encoder(layer_norm)
        self.rnn = architecture.rnn(self.encoder.output_size)
        self.output_size: int = (self.rnn or self.encoder).output_size
        self.hidden_size: int = self.rnn.hidden_size if self.rnn else 0

    def step(self, obs: Observations, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features of one step, and the next hidden state."""
        features = self.encoder(obs)
        if self.rnn is None:
            return features, hidden
        return self.rnn.step(features, hidden)

    def forward(self, batch: Batch, first_column: int = 0) -> Tensor:
        """Return each row's features. Our hidden state starts at that column of the batch's."""
        features = self.encoder(batch.obs)
        if self.rnn is None or batch.sequences is None:
            return features
        hidden, first, rows = batch.sequences
        own_hidden = hidden.narrow(1, first_column, self.hidden_size)
        return self.rnn.unroll(features, own_hidden, first)[rows]
