"""The neural head's losses: the dialect with hard negatives, its family, characters and acoustic units."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fangyan.identification.back_ends.neural import Head
from fangyan.identification.encoders import Steps
from fangyan.identification.settings import NeuralSettings

# Any other label is a family of its own.
_FAMILIES = {
    "mandarin": "anhui beijing dongbei gansu guizhou hebei henan mandarin nanjing ningxia shan3xi shandong "
    "sichuan tianjin wuhan yunnan",
    "min": "chaoshan minnan",
}
_FAMILY_OF_LABEL = {label: family for family, labels in _FAMILIES.items() for label in labels.split()}
_RIVALS = 2
_UNITS = 100
_STEPS_PER_UNIT = 2  # CTC needs more frames than targets.


@dataclass(frozen=True)
class LabelledBatch:
    segments: Sequence[Steps]
    labels: Tensor
    spoken: Tensor  # False where the speech is reversed.
    characters: Sequence[Sequence[int]]  # From 1. Empty where the segment's words are not known.


class Objective(nn.Module):
    """Holds the layers that only training needs."""

    family_of_label: Tensor

    def __init__(
        self,
        head: Head,
        labels: Sequence[str],
        characters: int,
        sample: Sequence[Steps],
        settings: NeuralSettings,
    ) -> None:
        super().__init__()
        self.head, self._settings = head, settings
        families = [_FAMILY_OF_LABEL.get(label, label) for label in labels]
        names = sorted(set(families))
        self.register_buffer("family_of_label", torch.tensor([names.index(each) for each in families]))
        self.family = nn.Linear(head.output.in_features, len(names))
        self.characters = nn.ModuleList(nn.Linear(head.width, characters + 1) for _ in head.branches)
        self.units = nn.ModuleList(nn.Linear(head.width, _UNITS + 1) for _ in head.branches)
        self._centres = [
            _cluster(torch.cat([self._sounds(each, number) for each in sample]))
            for number in range(len(head.branches))
        ]

    def forward(self, batch: LabelledBatch) -> dict[str, Tensor]:
        """Each loss, already weighted."""
        settings, spoken = self._settings, batch.spoken
        scores, pooled, frames = self.head(batch.segments)
        right = F.one_hot(batch.labels, scores.shape[1]).bool()
        rivals = scores.masked_fill(right, -torch.inf).topk(min(_RIVALS, scores.shape[1] - 1)).indices
        margins = torch.zeros_like(scores).scatter_(1, rivals, settings.hard_negatives) * spoken[:, None]
        # Reversed speech has a label's voices and microphones but not its dialect, so it must favour none.
        targets = torch.where(spoken[:, None], right.float(), 1 / scores.shape[1])
        families = F.cross_entropy(self.family(pooled), self.family_of_label[batch.labels], reduction="none")
        losses = {
            "dialect": F.cross_entropy(scores + margins, targets, label_smoothing=0.05),
            "family": settings.family_loss * (families * spoken).mean(),
        }
        for number, heard in enumerate(frames):
            lengths = [each[number].shape[1] for each in batch.segments]
            if settings.character_loss:
                loss = _ctc(self.characters[number], heard, lengths, batch.characters)
                losses[f"characters {number}"] = settings.character_loss * loss / len(frames)
            if settings.unit_loss:
                units = [self._unit_targets(each, number) for each in batch.segments]
                loss = _ctc(self.units[number], heard, lengths, units)
                losses[f"units {number}"] = settings.unit_loss * loss / len(frames)
        return losses

    def _sounds(self, segment: Steps, number: int) -> Tensor:
        """From the lowest layer that is read, which is the nearest to the sound."""
        branch = self.head.get_submodule(f"branches.{number}")
        steps = (segment[number][0].detach() - branch.get_buffer("mean")[0]) / branch.get_buffer("deviation")[
            0
        ]
        return F.avg_pool1d(steps.T, _STEPS_PER_UNIT, ceil_mode=True).T

    def _unit_targets(self, segment: Steps, number: int) -> list[int]:
        nearest = torch.cdist(self._sounds(segment, number), self._centres[number]).argmin(1)
        return (nearest.unique_consecutive() + 1).tolist()


def _ctc(
    layer: nn.Module, frames: Tensor, lengths: Sequence[int], targets: Sequence[Sequence[int]]
) -> Tensor:
    if not (known := [index for index, target in enumerate(targets) if target]):
        return frames.new_zeros(())
    return F.ctc_loss(
        layer(frames[known]).log_softmax(-1).transpose(0, 1),
        torch.tensor([token for index in known for token in targets[index]], device=frames.device),
        torch.tensor([lengths[index] for index in known]),
        torch.tensor([len(targets[index]) for index in known]),
        zero_infinity=True,
    )


def _cluster(points: Tensor) -> Tensor:
    """Centres by k-means."""
    centres = points[torch.randperm(len(points))[:_UNITS]]
    for _ in range(10):
        nearest = torch.cdist(points, centres).argmin(1)
        # Counting each centre among its own points keeps an empty cluster where it is.
        centres = (
            centres.index_add(0, nearest, points) / (1 + nearest.bincount(minlength=len(centres)))[:, None]
        )
    return centres
