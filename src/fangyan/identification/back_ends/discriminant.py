"""One layer's discriminant: directions that tell labels apart, and ignore what varies within a label."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fangyan.identification.material import Material

_REVERSED_SCATTER = 0.5  # The weight of its variation within labels, beside that of real speech.


@dataclass(frozen=True)
class Regulariser:
    shrinkage: float = 0.5  # Of the covariance, towards its diagonal.
    # Labels' reversed speech differs in voice and microphone but not dialect. This weighs those directions.
    distrust: float = 5.0


@dataclass(frozen=True)
class Moments:
    """Weighted sums over some rows. Those of different folds add up."""

    weights: Tensor  # (labels,)
    sums: Tensor  # (labels, width)
    squares: Tensor  # (width, width)

    def __add__(self, other: Moments) -> Moments:
        return Moments(self.weights + other.weights, self.sums + other.sums, self.squares + other.squares)

    def means(self) -> Tensor:
        return self.sums / self.weights[:, None]

    def scatter(self) -> Tensor:
        """The covariance within labels."""
        return (self.squares - self.sums.T @ self.means()) / self.weights.sum()


class Layer:
    """The statistics of one layer's pooled features `x`, from which any folds' discriminant follows."""

    def __init__(self, x: Tensor, material: Material) -> None:
        self.centre = x.mean(0)
        self.x = x.sub_(self.centre)  # Or float32 would lose the scatter beside the mean.
        self._spoken = self._by_fold(material, material.spoken)
        self._reversed = self._by_fold(material, ~material.spoken) if not material.spoken.all() else {}

    def covariances(
        self, regularisers: Sequence[Regulariser], held_out: int | None
    ) -> tuple[Tensor, list[Tensor]]:
        """Label means and, for each regulariser, the Cholesky factor of what a label's speech varies by."""
        spoken = _without(self._spoken, held_out)
        within = spoken.scatter()
        diagonal = within.diag().clamp_min(0)
        diagonal = (diagonal + 1e-3 * diagonal.mean() + 1e-6).diag()
        between = torch.zeros_like(within)
        if self._reversed:
            backwards = _without(self._reversed, held_out)
            offsets = backwards.means() - backwards.means().mean(0)
            within, between = (
                within + _REVERSED_SCATTER * backwards.scatter(),
                offsets.T @ offsets / len(offsets),
            )
        return spoken.means(), [
            torch.linalg.cholesky((within + each.distrust * between).lerp(diagonal, each.shrinkage))
            for each in regularisers
        ]

    def discriminants(
        self, regularisers: Sequence[Regulariser], held_out: int | None = None
    ) -> list[tuple[Tensor, Tensor]]:
        """For each regulariser, the weight (width, labels) and bias that score the centred `x`.

        Labels are told apart by direction from their common centre, and not by distance. Speech from a new
        source lands near that centre, where distance would give it to the label with the most varied clips.
        """
        means, factors = self.covariances(regularisers, held_out)
        centre = means.mean(0)
        offsets, found = (means - centre).T, []
        for factor in factors:
            weight = torch.cholesky_solve(offsets, factor)
            lengths = (offsets * weight).sum(0).clamp_min(1e-12)
            weight /= (lengths * lengths.mean()).sqrt()
            found.append((weight, -centre @ weight))
        return found

    def _by_fold(self, material: Material, rows: Tensor) -> dict[int, Moments]:
        weights = torch.zeros(len(rows)).masked_scatter_(rows, material.weights(rows))
        moments = {}
        for fold in material.fold.unique().tolist():
            chosen = rows & (material.fold == fold)
            x, shares = self.x[chosen], torch.eye(len(material.labels))[material.label[chosen]]
            shares *= weights[chosen, None]
            moments[fold] = Moments(shares.sum(0), shares.T @ x, x.T @ (x * weights[chosen, None]))
        return moments


def _without(moments: dict[int, Moments], held_out: int | None) -> Moments:
    first, *rest = (each for fold, each in moments.items() if fold != held_out)
    return sum(rest, first)
