"""`model=recurrent`: an RNN after the encoder."""

from pipeline.config.schema import RecurrentModelConfig
from pipeline.models.architecture import Architecture
from pipeline.models.rnn import RNN


class RecurrentArchitecture(Architecture):
    config_class = RecurrentModelConfig
    config: RecurrentModelConfig

    def rnn(self, input_size: int) -> RNN:
        return RNN(self.config.rnn_type, input_size, self.config.rnn_hidden_size)
