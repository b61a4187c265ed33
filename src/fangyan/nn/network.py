"""An encoder and, where the model has them, a decoder, a CTC head and a hotword module."""

from collections.abc import Mapping, Sequence
from typing import Self

from torch import Tensor, nn

from fangyan.nn.config import EncoderConfig, NetworkConfig
from fangyan.nn.context import ContextModule
from fangyan.nn.decoder import Decoder
from fangyan.nn.encoder_context import EncoderCache


class Encoder(nn.Module):
    """Called with padded features and their lengths, it gives states (clips, frames, width) and theirs."""

    stem: nn.Module
    blocks: nn.ModuleList

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()

    def extend(self, features: Sequence[Tensor], caches: Sequence[EncoderCache]) -> Sequence[Tensor]:
        """Go on with several utterances, and give each one's new (frames, width). For causal encoders."""
        raise NotImplementedError


class Network(nn.Module):
    def __init__(self, config: NetworkConfig, encoder: type[Encoder]) -> None:
        super().__init__()
        self.config, width = config, config.encoder.width
        self.encoder = encoder(config.encoder)
        self.decoder = Decoder(config.decoder) if config.decoder else None
        self.ctc = nn.Linear(width, config.vocabulary) if config.ctc else None
        self.context = ContextModule(config.context, config.vocabulary, width) if config.context else None

    def assign(self, state: Mapping[str, Tensor]) -> Self:
        """Use the given tensors as they are, for inference."""
        self.load_state_dict(state, assign=True)
        if self.decoder and self.config.is_tied:
            self.decoder.output.weight = self.decoder.embedding.weight
        return self.eval().requires_grad_(False)
