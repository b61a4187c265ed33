"""What a back end is trained on, and what it hands back."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fangyan.files import cache_folder
from fangyan.identification.examples import Kind
from fangyan.identification.features import Cached, Extractor
from fangyan.identification.folds import Folds

# Wraps a long loop, given its title, to show progress.
Track = Callable[[Sequence[int], str], Iterable[int]]


class Material:
    """The tensors have a row for each example of each clip."""

    def __init__(self, cached: Sequence[Cached], folds: Folds, extractors: Sequence[Extractor]) -> None:
        self.cached, self.folds, self.extractors = cached, folds, extractors
        self.labels = tuple(sorted({str(each.clip.dialect) for each in cached}))
        counts = torch.tensor([len(each.kinds) for each in cached])
        self.clip = torch.arange(len(cached)).repeat_interleave(counts)
        self.number = torch.cat([torch.arange(count) for count in counts.tolist()])  # Within its clip.
        self.label = torch.tensor([self.labels.index(str(each.clip.dialect)) for each in cached])[self.clip]
        self.fold = torch.tensor(folds.of_clip)[self.clip]
        self.group = torch.tensor(folds.group_of_clip)[self.clip]
        self.kind = torch.tensor([kind for each in cached for kind in each.kinds])
        self.seconds = torch.tensor([seconds for each in cached for seconds in each.seconds])
        self.spoken = self.kind != Kind.REVERSED

    def weights(self, rows: Tensor) -> Tensor:
        """For a mask or list of rows: equal for each label, and growing less than a long clip's examples."""
        clip, label = self.clip[rows], self.label[rows]
        weights = clip.bincount()[clip].float().rsqrt()
        weights /= label.bincount(weights)[label].float()
        return weights / weights.sum()

    def calibrate(self, scores: Sequence[Tensor], rows: Tensor) -> Tensor:
        """The factors by which to sum held-out `scores` (rows, labels), so that they give probabilities."""
        stacked, label, weights = torch.stack(list(scores), -1), self.label[rows], self.weights(rows)
        # Platt's targets: a label with no errors in a few clips has not earned certainty.
        doubt = 1 / (2 + torch.cat([self.clip[rows, None], label[:, None]], 1).unique(dim=0)[:, 1].bincount())
        right = F.one_hot(label, len(self.labels))
        targets = torch.where(right.bool(), 1 - doubt[label, None], doubt[label, None] / (right.shape[1] - 1))
        spread = stacked.std(1).mean(0).clamp_min(1e-6)
        logs = torch.zeros(len(scores), requires_grad=True)
        optimizer = torch.optim.LBFGS([logs], max_iter=50, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            factors = logs.clamp(-6, 6).exp() / spread
            value = F.cross_entropy(stacked @ factors, targets, reduction="none") @ weights
            value.backward()
            return value

        optimizer.step(loss)
        return logs.detach().clamp(-6, 6).exp() / spread

    def answers(self, scores: Tensor, rows: Tensor) -> dict[int, str]:
        """By clip, from calibrated scores of its segments, weighted by length as in `identify`."""
        clean = self.kind[rows] == Kind.CLEAN
        clips, evidence = self.clip[rows][clean], (scores.softmax(-1) * self.seconds[rows, None])[clean]
        best = torch.zeros(len(self.cached), len(self.labels)).index_add_(0, clips, evidence).argmax(-1)
        return {clip: self.labels[best[clip]] for clip in clips.unique().tolist()}


@dataclass(frozen=True)
class Fitted:
    tensors: Mapping[str, Tensor]
    layers: Sequence[Sequence[int]]  # For each encoder.
    answers: Mapping[int, str]  # For the clips that were held out, by position.
    notes: Sequence[str] = ()  # What was chosen, for the report.
    tuned: Mapping[str, Tensor] = field(default_factory=dict)


class Table:
    """Pooled features in a file for each layer, so that only one layer is in memory at a time."""

    def __init__(self, material: Material, files: Sequence[Mapping[int, IO[bytes]]]) -> None:
        """`files` holds, for each encoder, an empty file for each of its layers."""
        self.material, self._files = material, files
        for encoder, by_layer in enumerate(files):
            for each in material.cached:
                layers = torch.stack(each.read(encoder, range(len(each.kinds))), dim=1)
                for file, rows in zip(by_layer.values(), layers.numpy(), strict=True):
                    file.write(rows.data)

    def read(self, encoder: int, layer: int) -> Tensor:
        file = self._files[encoder][layer]
        file.seek(0)
        return torch.from_numpy(np.fromfile(file, np.float16)).view(len(self.material.clip), -1).float()


@contextmanager
def open_table(material: Material) -> Iterator[Table]:
    """Its files have no names, so a killed run leaves nothing behind."""
    folder = cache_folder()  # The system's temporary folder is often held in memory.
    with ExitStack() as stack:
        files = [
            {layer: stack.enter_context(TemporaryFile(dir=folder)) for layer in extractor.source.layers}
            for extractor in material.extractors
        ]
        yield Table(material, files)
