"""A small network over several layers: learned layer weights, then attentive pooling."""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from fangyan.identification.encoders import Steps

_DROPOUT = 0.2


class Branch(nn.Module):
    """Reads one encoder."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: Tensor, deviation: Tensor, width: int) -> None:
        """Both tensors are (layers, the encoder's width)."""
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("deviation", deviation)
        self.layer_logits = nn.Parameter(torch.zeros(len(mean)))
        self.project = nn.Linear(mean.shape[1], width)
        self.context = nn.Conv1d(width, width, 3, padding=1)
        self.attention = nn.Sequential(nn.Linear(width, width // 3), nn.Tanh(), nn.Linear(width // 3, 1))

    def forward(self, segments: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Frames (segments, time, width), and their weighted means and deviations side by side."""
        steps = torch.cat(list(segments), dim=1).float()
        gains = self.layer_logits.softmax(0)[:, None] / self.deviation
        mixed = ((steps - self.mean[:, None]) * gains[:, None]).sum(0)
        lengths = [each.shape[1] for each in segments]
        projected = self.project(F.dropout(mixed, _DROPOUT, self.training))
        x = pad_sequence(list(projected.split(lengths)), batch_first=True)
        frames = x + F.gelu(self.context(x.mT).mT)
        padding = torch.arange(x.shape[1]) >= torch.tensor(lengths)[:, None]
        weights = self.attention(frames).masked_fill(padding[..., None].to(x.device), -torch.inf).softmax(1)
        mean = (weights * frames).sum(1)
        variance = (weights * (frames - mean[:, None]).square()).sum(1)
        return frames, torch.cat([mean, (variance + 1e-4).sqrt()], dim=-1)


class Head(nn.Module):
    def __init__(self, branches: Sequence[Branch], labels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(branches)
        self.width = branches[0].project.out_features
        self.output = nn.Linear(2 * self.width * len(branches), labels)

    def forward(self, segments: Sequence[Steps]) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Scores, with the pooled vectors and each branch's frames, which only training reads."""
        frames, parts = zip(
            *(branch([each[number] for each in segments]) for number, branch in enumerate(self.branches)),
            strict=True,
        )
        pooled = F.dropout(torch.cat(parts, dim=-1), _DROPOUT, self.training)
        return self.output(pooled), pooled, list(frames)


class Neural:
    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        names = sorted(name.removesuffix(".mean") for name in tensors if name.endswith(".mean"))
        branches = [
            Branch(
                tensors[f"{name}.mean"], tensors[f"{name}.deviation"], len(tensors[f"{name}.project.bias"])
            )
            for name in names
        ]
        self._head = Head(branches, len(tensors["output.bias"])).eval()
        self._head.load_state_dict(tensors, assign=True)

    def scores(self, segments: Sequence[Steps]) -> Tensor:
        return self._head(segments)[0]
