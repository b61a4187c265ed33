"""The E-Branchformer encoder of Dolphin-CN-Dialect."""

import math
from collections.abc import Iterable, Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fangyan.nn.config import EncoderConfig
from fangyan.nn.encoder_context import EncoderCache, EncoderContext, NextChunks, WholeClips
from fangyan.nn.layers import (
    DepthwiseConv,
    FeedForward,
    PositionAttention,
    Subsampling,
    join_heads,
    sinusoids,
    split_heads,
    valid_frames,
)
from fangyan.nn.network import Encoder


class AbsoluteAttention(PositionAttention):
    """The second term comes from the key's own position, although the makers' settings call it relative."""

    def position_terms(self, positions: Tensor) -> Tensor:
        """(1, heads, time, head width + 1): what each position adds to its key, and last, to its scores.

        With u and v the two biases, (q + u)·k + (q + v)·p = (q + u)·(k + p) + (v - u)·p.
        """
        projected = split_heads(self.position(positions), 1, self.heads)[0]
        difference = (self.position_bias - self.content_bias)[..., None] * projected.shape[-1] ** -0.5
        return torch.cat([projected, projected @ difference], dim=-1)

    def forward(self, x: Tensor, terms: Tensor, context: EncoderContext) -> Tensor:  # type: ignore[override]
        query, key, value = split_heads(self.qkv(self.norm(x)), 3, self.heads)
        query, key = query + self.content_bias[:, None], key + terms[..., :-1]
        return self.out(join_heads(context.attend(self, query, key, value, terms[..., -1:])))


class GatedMlp(nn.Module):
    """The local branch: half of the channels, convolved over time, gate the other half."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        half = config.gate_width // 2
        self.norm = nn.LayerNorm(config.width, config.norm_eps)
        self.up = nn.Linear(config.width, config.gate_width)
        self.gate_norm = nn.LayerNorm(half, config.norm_eps)
        self.conv = DepthwiseConv(half, config.kernel)
        self.down = nn.Linear(half, config.width)

    def forward(self, x: Tensor, context: EncoderContext) -> Tensor:
        content, gate = F.gelu(self.up(self.norm(x))).chunk(2, dim=-1)
        # The published causal weights were trained with the norm's bias, not zero, before the first frame.
        return self.down(content * context.convolve(self.conv, self.gate_norm(gate), self.gate_norm.bias))


class BranchformerBlock(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        width, eps = config.width, config.norm_eps
        self.before = FeedForward(width, config.hidden, "swish", eps)
        self.attention = AbsoluteAttention(width, config.heads, eps)
        self.local = GatedMlp(config)
        self.merge_conv = DepthwiseConv(2 * width, config.merge_kernel)
        self.merge = nn.Linear(2 * width, width)
        self.after = FeedForward(width, config.hidden, "swish", eps)
        self.norm = nn.LayerNorm(width, eps)

    def forward(self, x: Tensor, terms: Tensor, context: EncoderContext) -> Tensor:
        x = x.add(self.before(x), alpha=0.5)
        branches = torch.cat([self.attention(x, terms, context), self.local(x, context)], dim=-1)
        x = x + self.merge(branches + context.convolve(self.merge_conv, branches))
        return self.norm(x.add(self.after(x), alpha=0.5))


class BranchformerEncoder(Encoder):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.causal, self.width = config.causal, config.width
        self._streaming_terms: Tensor | None = None
        self.stem = Subsampling(config.bands, config.stem_channels, config.width)
        self.blocks = nn.ModuleList(BranchformerBlock(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width, config.norm_eps)

    def forward(self, features: Tensor, lengths: Tensor, chunk: int | None = None) -> tuple[Tensor, Tensor]:
        """With `chunk`, attention sees no further than the end of each chunk of that many output frames."""
        x, lengths = self.stem(features, lengths)
        frames = x.shape[1]
        context = WholeClips(frames, valid_frames(lengths, frames), self.causal, chunk, x.device)
        return self._stack(x, self.position_terms(frames), context), lengths

    def extend(self, features: Sequence[Tensor], caches: Sequence[EncoderCache]) -> Sequence[Tensor]:
        """Features (frames, bands) start at the first one that the next output frame reads.

        They must make whole chunks, except at the end of an utterance.
        """
        if (terms := self._streaming_terms) is None:
            terms = self._streaming_terms = torch.stack(list(self.position_terms(caches[0].capacity)))
        stems = [self.stem(each[None], torch.tensor([len(each)]))[0] for each in features]
        counts = [each.shape[1] for each in stems]
        context = NextChunks(caches, counts, terms.device)
        encoded = self._stack(torch.cat(stems, dim=1), terms.index_select(-2, context.times), context)
        for cache, count in zip(caches, counts, strict=True):
            cache.length += count
        return encoded[0].split(counts)

    def position_terms(self, frames: int) -> Iterator[Tensor]:
        """Each block's, for the first `frames`. They do not depend on the audio."""
        like = self.norm.weight
        positions = sinusoids(torch.arange(frames, device=like.device)[None], self.width).to(like.dtype)
        attentions = (each for each in self.modules() if isinstance(each, AbsoluteAttention))
        return (attention.position_terms(positions) for attention in attentions)

    def _stack(self, x: Tensor, terms: Iterable[Tensor], context: EncoderContext) -> Tensor:
        x = x * math.sqrt(self.width)
        for block, block_terms in zip(self.blocks, terms, strict=True):
            x = block(x, block_terms, context)
        return self.norm(x)
