"""Training the shared network, as Dolphin, FireRed or Whisper: joint CTC and attention loss."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fangyan.audio.features import FBANK_BINS, fbank
from fangyan.corpus.clip import Clip
from fangyan.errors import AudioError, DataError, UsageError
from fangyan.models.dolphin import Dolphin
from fangyan.models.family import Checkpoint, Family
from fangyan.models.stored import save_stored
from fangyan.models.whisper import Whisper
from fangyan.nn.cache import DecoderCache
from fangyan.nn.config import DecoderConfig, EncoderConfig, NetworkConfig
from fangyan.nn.network import Network
from fangyan.nn.trainable import (
    UncachedPass,
    add_dropout,
    checkpoint_blocks,
    fresh_network,
    quicken_convolutions,
)
from fangyan.recognition.engine import Engine
from fangyan.runtime.placement import Placement
from fangyan.search.ctc import BLANK
from fangyan.training import growth
from fangyan.training.context_start import fresh_context
from fangyan.training.corpus import read_clip
from fangyan.training.recipe import Recipe
from fangyan.training.targets import NetworkExamples
from fangyan.training.task import Material, Task, Tensors

_STATISTICS_CLIPS = 300


class NetworkTask(Task):
    model: Network

    def __init__(self, recipe: Recipe, family: Family, network: Network, material: Material) -> None:
        self.family, self.model = family, network
        self.examples = NetworkExamples(family, recipe, material)
        self._streaming = recipe.streaming
        self._ctc_weight = recipe.loss.ctc
        # Smoothing would flatten what Whisper knows of 50,000 tokens, most of which the data never uses.
        usual = 0.0 if isinstance(family, Whisper) else 0.1
        self._smoothing = usual if recipe.loss.label_smoothing is None else recipe.loss.label_smoothing
        biasing = recipe.hotwords is not None and recipe.hotwords.method == "encoder"
        network.requires_grad_(not biasing)
        if isinstance(family, Whisper):
            network.get_submodule("encoder.stem.positions").requires_grad_(False)  # Fixed sinusoids.
        if network.context:
            network.context.requires_grad_(biasing)
        quicken_convolutions(network)
        add_dropout(network, recipe.dropout)
        if recipe.runtime.gradient_checkpointing:
            checkpoint_blocks(network)

    def losses(self, batch: Tensors, rng: np.random.Generator | None) -> Tensors:
        network, streaming = self.model, self._streaming
        chunk = {}
        if streaming and rng is not None and rng.random() >= streaming.full_context:
            chunk["chunk"] = int(rng.integers(streaming.min_chunk, streaming.max_chunk + 1))
        encoded, lengths = network.encoder(batch["features"], batch["frames"], **chunk)
        if network.context and "phrases" in batch:
            phrases = [[token for token in row if token >= 0] for row in batch["phrases"].tolist()]
            encoded = network.context(encoded, network.context.embed(phrases), batch["listed"])
        attention = self._attention_loss(batch, UncachedPass([network.decoder.remember(encoded, lengths)]))
        if network.ctc is None:
            return {"loss": attention}
        log_probs = network.ctc(encoded).log_softmax(-1, dtype=torch.float32).transpose(0, 1)
        # Speeding a clip up can leave it too few frames for its text. Its CTC loss is then left out.
        ctc = F.ctc_loss(
            log_probs, batch["text"], lengths, batch["text_lengths"], BLANK, "none", zero_infinity=True
        )
        return {"loss": torch.lerp(attention, ctc, self._ctc_weight), "attention": attention, "ctc": ctc}

    def _attention_loss(self, batch: Tensors, cache: DecoderCache) -> Tensor:
        decoder, sequence, weights = self.model.decoder, batch["sequence"], batch["weights"]
        rows, places = weights.nonzero(as_tuple=True)
        hidden = decoder(sequence[:, :-1], cache)[rows, places]
        log_probs = decoder.output(hidden).log_softmax(-1, dtype=torch.float32)
        # Where a label pools several regions, any of them is right: their probabilities add up.
        right = batch["region_tokens"][rows]
        is_region = places == batch["region_places"][rows]
        right = right.masked_fill(~is_region[:, None], -1)
        right[:, 0] = torch.where(is_region, right[:, 0], sequence[rows, places + 1])
        loss = -log_probs.gather(1, right.clamp_min(0)).masked_fill(right < 0, -torch.inf).logsumexp(1)
        if self._smoothing:
            loss = torch.lerp(loss, -log_probs.mean(1), self._smoothing)
        return torch.zeros_like(weights).index_put((rows, places), loss).mul(weights).sum(1)

    def engine(self, placement: Placement) -> Engine:
        return Engine(self.family, self.model, placement)

    def save(self, folder: Path, record: Mapping[str, Any]) -> None:
        save_stored(folder, self.family, self.model.state_dict(), record)


def adapt(recipe: Recipe, checkpoint: Checkpoint, material: Material) -> NetworkTask:
    family = growth.grown_family(checkpoint.family, recipe, material)
    state = growth.grown_state(checkpoint.read(), len(family.vocabulary))
    if family.config.context and not checkpoint.family.config.context:
        state |= fresh_context(family.config, state)
    # Copies, since a tensor that was read may be a view of its file.
    network = Network.from_state(family.config, {name: state.pop(name).clone() for name in list(state)})
    task = NetworkTask(recipe, family, network, material)
    task.base_files = checkpoint.files
    if tokens := growth.unlearnt_tokens(checkpoint.family, family):
        task.new_rows = {
            name: tokens
            for name, each in network.named_parameters()
            if name in growth.TABLES and each.requires_grad
        }
    return task


def from_scratch(recipe: Recipe, material: Material) -> NetworkTask:
    sizes = recipe.network
    assert sizes is not None
    vocabulary = growth.hybrid_vocabulary(recipe, material)
    hidden = sizes.hidden or 4 * sizes.width
    encoder = EncoderConfig(
        "e-branchformer",
        FBANK_BINS,
        sizes.width,
        sizes.heads,
        sizes.layers,
        hidden,
        stem_channels=sizes.stem_channels or sizes.width,
        gate_width=sizes.gate_width or hidden,
        kernel=sizes.kernel,
        merge_kernel=sizes.merge_kernel,
        causal=recipe.streaming is not None,
    )
    decoder = DecoderConfig(len(vocabulary), sizes.width, sizes.heads, sizes.decoder_layers, hidden, "relu")
    config = NetworkConfig(encoder, decoder, ctc=True)
    family = Dolphin(config, vocabulary, growth.with_labels({}, vocabulary, material.labels))
    network = fresh_network(config)
    _normalise_input(network.encoder.stem, material.training)
    return NetworkTask(recipe, family, network, material)


def check_settings(recipe: Recipe, family: Family | None) -> None:
    """`family` is None for a new model, which is a Dolphin."""
    if family and family.name == "firered-lid":
        raise UsageError("FireRedLID writes no text: train on its encoder with `fangyan train-identifier`.")
    if recipe.loss.target != "joint":
        raise UsageError("loss.target applies to Qwen3-ASR only.")
    if recipe.streaming and family and not family.config.encoder.causal:
        raise UsageError("streaming needs a causal model, such as dolphin-cn-small-streaming, or a new one.")
    if recipe.hotwords and family and not isinstance(family, Dolphin):
        raise UsageError("hotwords trains Dolphin models only. Every model takes hotwords without training.")
    if recipe.padding_seconds and not isinstance(family, Whisper):
        raise UsageError("padding_seconds applies to Whisper only.")
    if recipe.loss.timestamps and family and not isinstance(family, Dolphin):
        raise UsageError("loss.timestamps applies to Dolphin only.")


def _normalise_input(stem: nn.Module, clips: Sequence[Clip]) -> None:
    features = [torch.zeros(0, FBANK_BINS)]
    for clip in clips[:: max(1, len(clips) // _STATISTICS_CLIPS)]:
        with suppress(AudioError, OSError):  # It is counted when training meets it.
            features.append(fbank(read_clip(clip)))
    if len(frames := torch.cat(features)) < 2:
        raise DataError("None of the training audio can be read. `fangyan data check` says why.")
    stem.get_buffer("mean").copy_(frames.mean(0))
    stem.get_buffer("inverse_std").copy_(1 / frames.std(0).clamp_min(0.1))
