"""The sizes and switches from which a network is built."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class EncoderConfig:
    bands: int  # Filterbank or mel bands of the input.
    width: int
    heads: int
    layers: int
    hidden: int  # Width inside the feed-forward layers.
    stem_channels: int = 0  # Of the subsampling convolutions.
    gate_width: int = 0  # Width of the convolution branch before gating halves it.
    kernel: int = 0  # Of the convolution branch.
    merge_kernel: int = 0  # E-Branchformer only.
    causal: bool = False  # Convolutions see no future frames.
    positions: int = 0  # Rows of Whisper's stored position table.
    norm_eps: float = 1e-5


@dataclass(frozen=True)
class DecoderConfig:
    vocabulary: int
    width: int
    heads: int
    layers: int
    hidden: int
    activation: Literal["relu", "gelu"]
    positions: int = 0  # Rows of a learned position table; 0 selects sinusoids and scaled embeddings.
    tied: bool = False  # The output layer is the embedding table, without a bias.
    norm_eps: float = 1e-5


@dataclass(frozen=True)
class ContextConfig:
    layers: int = 2  # Of the LSTM that reads each phrase.
    heads: int = 4
    scale: float = 1.0  # Of what is mixed into the encoder's output.
    biases_ctc: bool = True  # False: only the decoder hears the biased output.


@dataclass(frozen=True)
class NetworkConfig:
    encoder: EncoderConfig
    decoder: DecoderConfig | None
    ctc: bool
    context: ContextConfig | None = None  # The module for encoder hotwords.
    ctc_vocabulary: int = 0  # Only without a decoder, whose vocabulary the CTC head otherwise shares.

    @property
    def vocabulary(self) -> int:
        return self.decoder.vocabulary if self.decoder else self.ctc_vocabulary

    @property
    def is_tied(self) -> bool:
        return self.decoder is not None and self.decoder.tied

    def with_vocabulary(self, size: int) -> NetworkConfig:
        if self.decoder:
            return replace(self, decoder=replace(self.decoder, vocabulary=size))
        return replace(self, ctc_vocabulary=size)
