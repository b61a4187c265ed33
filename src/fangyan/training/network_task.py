"""The CTC and attention objective, for every model that is built from fangyan's own layers."""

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
from fangyan.errors import AudioError, DataError
from fangyan.models.checkpoint import NetworkCheckpoint, save_stored
from fangyan.models.dolphin import Dolphin
from fangyan.models.family import Adaptation, Family
from fangyan.models.network_model import NetworkModel
from fangyan.nn.cache import KVCache
from fangyan.nn.config import DecoderConfig, EncoderConfig, NetworkConfig
from fangyan.nn.decoder import Decoder
from fangyan.nn.network import Network
from fangyan.runtime.placement import Placement
from fangyan.search.ctc import BLANK
from fangyan.training import growth
from fangyan.training.context_start import fresh_context
from fangyan.training.corpus import read_clip
from fangyan.training.recipe import Recipe
from fangyan.training.targets import NetworkExamples
from fangyan.training.task import Task, Tensors, TrainingData
from fangyan.training.trainable import (
    UncachedPass,
    add_dropout,
    checkpoint_blocks,
    expect_blanks,
    fresh_network,
    quicken_convolutions,
)

NEW_FAMILY = Dolphin  # Of a model that is trained from scratch.
_STATISTICS_CLIPS = 300


class NetworkTask(Task):
    model: Network

    def __init__(self, recipe: Recipe, family: Family, network: Network, data: TrainingData) -> None:
        self.family, self.model = family, network
        self.examples = NetworkExamples(family, recipe, data)
        self._streaming = recipe.streaming
        self._ctc_weight = recipe.loss.ctc
        smoothing = recipe.loss.label_smoothing
        self._smoothing = family.label_smoothing if smoothing is None else smoothing
        biasing = recipe.hotwords is not None and recipe.hotwords.method == "encoder"
        network.requires_grad_(not biasing)
        for name in family.frozen_modules:
            network.get_submodule(name).requires_grad_(False)
        if network.context:
            network.context.requires_grad_(biasing)
        quicken_convolutions(network)
        add_dropout(network, recipe.dropout)
        if recipe.runtime.gradient_checkpointing:
            checkpoint_blocks(network)

    @property
    def dither(self) -> float:
        return self.family.dither

    @dither.setter
    def dither(self, value: float) -> None:
        self.family.dither = value

    def losses(self, batch: Tensors, rng: np.random.Generator | None) -> Tensors:
        network, streaming = self.model, self._streaming
        chunk = {}
        if streaming and rng is not None and rng.random() >= streaming.full_context:
            chunk["chunk"] = int(rng.integers(streaming.min_chunk, streaming.max_chunk + 1))
        encoded, lengths = network.encoder(batch["features"], batch["frames"], **chunk)
        if network.context and "phrases" in batch:
            phrases = [[token for token in row if token >= 0] for row in batch["phrases"].tolist()]
            encoded = network.context(encoded, network.context.embed(phrases), batch["listed"])
        losses = {}
        if decoder := network.decoder:
            cache = UncachedPass([decoder.precompute_cross_kv(encoded, lengths)])
            losses["attention"] = self._attention_loss(decoder, batch, cache)
        if network.ctc:
            log_probs = network.ctc(encoded).log_softmax(-1, dtype=torch.float32).transpose(0, 1)
            # Speeding a clip up can leave it too few frames for its text. Its CTC loss is then left out.
            losses["ctc"] = F.ctc_loss(
                log_probs, batch["text"], lengths, batch["text_lengths"], BLANK, "none", zero_infinity=True
            )
        if len(losses) == 1:
            return {"loss": losses.popitem()[1]}
        return {"loss": torch.lerp(losses["attention"], losses["ctc"], self._ctc_weight), **losses}

    def _attention_loss(self, decoder: Decoder, batch: Tensors, cache: KVCache) -> Tensor:
        sequence, weights = batch["sequence"], batch["weights"]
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

    def speech_model(self, placement: Placement) -> NetworkModel:
        return NetworkModel(self.family, self.model, placement)

    def save(self, folder: Path, record: Mapping[str, Any]) -> None:
        save_stored(folder, self.family, self.model.state_dict(), record)


def adapt(recipe: Recipe, checkpoint: NetworkCheckpoint, data: TrainingData) -> NetworkTask:
    family = growth.grown_family(checkpoint.family, recipe, data)
    state = growth.grown_state(checkpoint.read(), len(family.vocabulary))
    if family.config.context and not checkpoint.family.config.context:
        state |= fresh_context(family.config, state)
    # Copies, since a tensor that was read may be a view of its file.
    network = family.network({name: state.pop(name).clone() for name in list(state)})
    if network.ctc and not checkpoint.family.transcribes:  # Its head is new.
        expect_blanks(network.ctc)
    task = NetworkTask(recipe, family, network, data)
    task.base_files = checkpoint.files
    if tokens := growth.unlearnt_tokens(checkpoint.family, family):
        task.new_rows = {
            name: tokens
            for name, each in network.named_parameters()
            if name in growth.TABLES and each.requires_grad
        }
    return task


def from_scratch(recipe: Recipe, data: TrainingData) -> NetworkTask:
    sizes = recipe.network
    assert sizes is not None
    vocabulary = growth.hybrid_vocabulary(recipe, data)
    hidden = sizes.hidden or 4 * sizes.width
    encoder = EncoderConfig(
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
    family = NEW_FAMILY(config, vocabulary, {}).adapted(Adaptation(config, vocabulary, data.labels))
    network = fresh_network(config, family.encoder)
    _normalise_input(network.encoder.stem, data.training)
    return NetworkTask(recipe, family, network, data)


def _normalise_input(stem: nn.Module, clips: Sequence[Clip]) -> None:
    features = [torch.zeros(0, FBANK_BINS)]
    for clip in clips[:: max(1, len(clips) // _STATISTICS_CLIPS)]:
        with suppress(AudioError, OSError):  # It is counted when training meets it.
            features.append(fbank(read_clip(clip)))
    if len(frames := torch.cat(features)) < 2:
        raise DataError("None of the training audio can be read. `fangyan data check` says why.")
    stem.get_buffer("mean").copy_(frames.mean(0))
    stem.get_buffer("inverse_std").copy_(1 / frames.std(0).clamp_min(0.1))
