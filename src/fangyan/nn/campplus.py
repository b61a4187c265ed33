"""CAM++ (Wang et al., 2023), the speaker embedding network, for inference.

A batch norm that follows a layer is folded into it when the weights are read. Chunks of any lengths are
packed end to end along time, so none is padded, and each gets what the network would give it alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

BANDS = 80
STRIDE = 2  # Feature frames in one frame of the TDNN.
_DILATIONS = (1, 2, 2)  # Of each dense block.
_GAP = max(_DILATIONS)  # Frames of zeros between packed chunks, which stand for each one's own padding.
_SEGMENT_FRAMES = 100  # The context-aware mask pools over segments of this length.


@dataclass(frozen=True, slots=True)
class CamPlusPlusConfig:
    """The sizes of the network. The defaults are those of the published models."""

    head_channels: int = 32
    width: int = 128  # Of the first dense block's input.
    bottleneck: int = 128
    growth: int = 32  # Channels that each dense layer adds.
    layers: tuple[int, ...] = (12, 24, 16)
    embedding: int = 192


class Packing:
    """Where chunks of the given lengths, in TDNN frames, lie among the packed frames."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self.chunks: list[slice] = []
        segments = []
        total = 0
        for length in lengths:
            chunk = slice(total, total + length)
            self.chunks.append(chunk)
            for start in range(chunk.start, chunk.stop, _SEGMENT_FRAMES):
                segments.append((chunk, slice(start, min(start + _SEGMENT_FRAMES, chunk.stop))))
            total += length + _GAP
        pooling, kept = torch.zeros(len(segments), total), torch.zeros(total, 1)
        segment_of_frame = torch.zeros(total, dtype=torch.long)
        for number, (chunk, segment) in enumerate(segments):
            for part in chunk, segment:
                pooling[number, part] += 1 / (part.stop - part.start)
            segment_of_frame[segment], kept[segment] = number, 1
        self.pooling = pooling.to(device)  # Gives each segment its own mean plus its chunk's.
        self.segment_of_frame = segment_of_frame.to(device)
        self.kept = kept.to(device)  # 0 in the gaps.


class ResidualBlock(nn.Module):
    """Two convolutions over frequency and time. A stride of 2 halves the frequencies."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, (stride, 1), 1)
        self.second = nn.Conv2d(channels, channels, 3, 1, 1)
        self.shortcut = nn.Conv2d(channels, channels, 1, (stride, 1)) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


class Head(nn.Module):
    """The front-end convolution module and the first TDNN layer, for one chunk."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(1, channels, 3, 1, 1)
        self.blocks = nn.Sequential(*(ResidualBlock(channels, stride) for stride in (2, 1, 2, 1)))
        self.last = nn.Conv2d(channels, channels, 3, (2, 1), 1)
        self.tdnn = nn.Conv1d(channels * BANDS // 8, width, 5, STRIDE, 2)

    def forward(self, features: Tensor) -> Tensor:
        x = self.first(features.T[None, None]).relu_().contiguous(memory_format=torch.channels_last)
        x = self.last(self.blocks(x)).relu_()
        return self.tdnn(x.flatten(1, 2)).relu_()[0].T


class PreActivation(nn.Module):
    """A batch norm and a ReLU before a linear layer, which the ReLU keeps from being folded together."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.scale, self.shift = nn.Parameter(torch.empty(inputs)), nn.Parameter(torch.empty(inputs))
        self.linear = nn.Linear(inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(torch.addcmul(self.shift, x, self.scale).relu_())


class DenseLayer(nn.Module):
    """A bottleneck, then a convolution of three taps whose output a context-aware mask scales."""

    def __init__(self, inputs: int, bottleneck: int, growth: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.bottleneck = PreActivation(inputs, bottleneck)
        self.taps = nn.Linear(bottleneck, 3 * growth, bias=False)
        self.squeeze = nn.Linear(bottleneck, bottleneck // 2)
        self.excite = nn.Linear(bottleneck // 2, growth)

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        x = self.bottleneck(x).relu_().mul_(packing.kept)
        before, y, after = self.taps(x).chunk(3, dim=1)
        y[self.dilation :] += before[: -self.dilation]
        y[: -self.dilation] += after[self.dilation :]
        mask = self.excite(self.squeeze(packing.pooling @ x).relu_()).sigmoid_()
        return mask.index_select(0, packing.segment_of_frame).mul_(y)


class DenseBlock(nn.Module):
    """Layers that each read the output of all those before, and a transition that halves the width."""

    def __init__(self, inputs: int, count: int, dilation: int, config: CamPlusPlusConfig) -> None:
        super().__init__()
        self.growth, self.width = config.growth, inputs + count * config.growth
        self.layers = nn.ModuleList(
            DenseLayer(width, config.bottleneck, config.growth, dilation)
            for width in range(inputs, self.width, config.growth)
        )
        self.transition = PreActivation(self.width, self.width // 2)

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        filled = x.shape[1]
        x = F.pad(x, (0, self.width - filled))
        for layer in self.layers:
            x[:, filled : filled + self.growth] = layer(x[:, :filled], packing)
            filled += self.growth
        return self.transition(x)


class CamPlusPlus(nn.Module):
    """Turns chunks of Kaldi filterbanks into speaker embeddings."""

    def __init__(self, config: CamPlusPlusConfig) -> None:
        super().__init__()
        self.head = Head(config.head_channels, config.width)
        self.blocks = nn.ModuleList()
        width = config.width
        for count, dilation in zip(config.layers, _DILATIONS, strict=True):
            block = DenseBlock(width, count, dilation, config)
            self.blocks.append(block)
            width = block.width // 2
        self.embedding = nn.Linear(2 * width, config.embedding)

    def encode(self, chunks: Sequence[Tensor]) -> list[Tensor]:
        """The (frames / 2, width) activations of each (frames, 80) chunk, whose mean is removed first."""
        heads = [self.head(chunk - chunk.mean(0)) for chunk in chunks]
        packing = Packing([len(head) for head in heads], heads[0].device)
        x = torch.cat([F.pad(head, (0, 0, 0, _GAP)) for head in heads])
        for block in self.blocks:
            x = block(x, packing)
        x.relu_()
        return [x[chunk] for chunk in packing.chunks]

    def pool(self, activations: Sequence[Tensor]) -> Tensor:
        """An embedding for each run of at least two frames of `encode`, by statistics pooling."""
        return self.embedding(torch.stack([torch.cat([x.mean(0), x.std(0)]) for x in activations]))

    def forward(self, chunks: Sequence[Tensor]) -> Tensor:
        return self.pool(self.encode(chunks))
