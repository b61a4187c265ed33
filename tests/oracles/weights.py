"""Random weights, shaped so that searches meet what they would meet in a trained model."""

import math
from itertools import pairwise

import torch

# Scores of this spread make attention pick out positions instead of averaging them.
QUERY_GAIN = 2.5
TEXT_STAGES = 8


class Weights(dict):
    """A state dict that draws its own tensors."""

    def __init__(self, seed):
        super().__init__()
        self.generator = torch.Generator().manual_seed(seed)

    def draw(self, name, *shape, spread=1.0, mean=0.0):
        self[name] = torch.empty(shape).normal_(mean, spread, generator=self.generator)
        return self[name]

    def named(self, prefix, *layers):
        """The weights and biases, under `prefix`, of layers whose own name is one of `layers`."""
        return [name for name in self if name.startswith(prefix) and name.split(".")[-2] in layers]

    def layer(self, name, outputs, *inputs, bias=True, gain=1.0):
        """A linear or convolution layer. Rows sum to zero, or activations' means would drown the signal."""
        weight = self.draw(f"{name}.weight", outputs, *inputs, spread=gain / math.sqrt(math.prod(inputs)))
        if inputs[0] > 1:
            weight -= weight.mean(dim=1, keepdim=True)
        if bias:
            self.draw(f"{name}.bias", outputs, spread=0.1 * min(gain, 1.0))

    def norm(self, name, width):
        self.draw(f"{name}.weight", width, mean=1.0, spread=0.15)
        self.draw(f"{name}.bias", width, spread=0.05)

    def attention(self, names, width, *, biases=(True, True, True, True), gain=1.0):
        """`names` are the query, key, value and output layers."""
        for name, bias, layer_gain in zip(names, biases, (QUERY_GAIN, 1.0, 1.0, gain), strict=True):
            self.layer(name, width, width, bias=bias, gain=layer_gain)

    def subsampling(self, name, channels):
        self.layer(f"{name}.0", channels, 1, 3, 3, gain=3.0)
        # Answering mostly to change over time keeps frames distinct whatever the clip's level.
        self[f"{name}.0.weight"] -= 0.9 * self[f"{name}.0.weight"].mean(dim=2, keepdim=True)
        self.layer(f"{name}.2", channels, channels, 3, 3, gain=1.5)

    def ctc_head(self, name, width, size, spoken):
        """Blank (id 0) wins most frames, and only `spoken` tokens win the rest."""
        spread = 6.0
        self.layer(name, size, width, gain=spread)
        bias = self[f"{name}.bias"]
        bias -= 10 * spread
        bias[spoken] += 10 * spread
        self[f"{name}.weight"][0] *= 0.25
        # The level that the best of the spoken tokens passes in about one frame of six.
        bias[0] = spread * torch.special.ndtri(torch.tensor(1 - 0.18 / len(spoken)))

    def grammar(self, prefix, spoken, eos, *, embedding, scale, output, writers, mlp, final_norm):
        """Make a decoder say its prefix, six to eight spoken tokens, then eos.

        Tokens fall into stages, each with a channel of the residual stream to itself. The last
        feed-forward block moves the current token's mark on to the next stage's channel, and the
        output layer favours that stage. Which of its tokens wins is left to the random weights, so
        it depends on the audio and the history. This also works when `output` is `embedding`.

        `prefix` lists the token ids allowed at each step, `scale` multiplies the embedding, `writers`
        name what adds to the residual stream, and `mlp` is the last block's (norm, first, second) layer.
        """
        text = [spoken[stage::TEXT_STAGES] for stage in range(TEXT_STAGES)]
        stages = [*prefix, *text[:-2], *([*tokens, eos] for tokens in text[-2:]), [eos]]
        width = self[embedding].shape[1]
        root = math.sqrt(width)
        # The slowest sines of a position table stay near zero.
        channels = [width - 2 * (stage + 1) for stage in range(len(stages))]
        for name in writers:
            self[name][channels] = 0
        for name in {embedding, output}:
            self[name][:, channels] = 0
            for channel, tokens in zip(channels, stages, strict=True):
                self[name][tokens, channel] = 0.75 * root / scale

        norm, first, second = mlp
        self[f"{norm}.weight"][channels] = 1
        self[f"{norm}.bias"][channels] = 0
        for unit, (channel, following) in enumerate(pairwise(channels)):
            self[f"{first}.weight"][unit] = 0
            self[f"{first}.weight"][unit, channel] = 4
            self[f"{first}.bias"][unit] = -root / 2
            self[f"{second}.weight"][:, unit] = 0
            self[f"{second}.weight"][[channel, following], unit] = torch.tensor([-1.0, 1.0])

        # Mixed signs stop a tied output layer from favouring the token it was just given.
        signs = torch.randint(2, (width,), generator=self.generator) * 2 - 1
        self[f"{final_norm}.weight"] *= signs * 4 * scale / root
        self[f"{final_norm}.weight"][channels] = 110 * scale / width
        self[f"{final_norm}.bias"] *= scale / root
        self[f"{final_norm}.bias"][channels] = 0


def residual_gain(layers):
    """Keeps the residual stream's spread the same at any depth."""
    return 1 / math.sqrt(layers)


def sinusoids(positions, width):
    """Sines and cosines, interleaved: (1, positions, width)."""
    rates = torch.exp(torch.arange(0, width, 2).float() * -(math.log(10000.0) / width))
    angles = positions.float()[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[None]


def filterbank_statistics(frames):
    """Sums and sums of squares of 80 log-mel bands, near those of speech in 16-bit range."""
    band = torch.linspace(0, 1, 80, dtype=torch.float64)
    mean, spread = 11 + 3 * torch.sin(3 * band), 3 + band
    return mean * frames, (spread**2 + mean**2) * frames
