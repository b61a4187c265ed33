"""An encoder, the decoder and, where the model has them, a CTC head and a hotword module."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from fangyan.nn.branchformer import BranchformerEncoder
from fangyan.nn.config import NetworkConfig
from fangyan.nn.conformer import ConformerEncoder
from fangyan.nn.context import ContextModule
from fangyan.nn.decoder import Decoder
from fangyan.nn.whisper import WhisperEncoder

ENCODERS: dict[str, type[BranchformerEncoder | ConformerEncoder | WhisperEncoder]] = {
    "e-branchformer": BranchformerEncoder,
    "conformer": ConformerEncoder,
    "whisper": WhisperEncoder,
}


class Network(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = ENCODERS[config.encoder.kind](config.encoder)
        self.decoder = Decoder(config.decoder)
        self.ctc = nn.Linear(config.encoder.width, config.decoder.vocabulary) if config.ctc else None
        sizes = (config.decoder.vocabulary, config.encoder.width)
        self.context = ContextModule(config.context, *sizes) if config.context else None

    @classmethod
    def from_state(cls, config: NetworkConfig, state: Mapping[str, Tensor]) -> Network:
        """A network for inference that uses the given tensors as they are."""
        with torch.device("meta"):
            network = cls(config)
        network.load_state_dict(state, assign=True)
        if config.decoder.tied:
            network.decoder.output.weight = network.decoder.embedding.weight
        return network.eval().requires_grad_(False)
