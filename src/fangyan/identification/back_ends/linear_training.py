"""Choosing layers and regularisation by cross-validation, and fitting the linear back end."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import torch
from torch import Tensor

from fangyan.identification.back_ends.discriminant import Layer, Regulariser
from fangyan.identification.encoders import usual_layers
from fangyan.identification.material import Fitted, Material, Table, Track, open_table
from fangyan.identification.settings import Settings

_REGULARISERS = (Regulariser(), Regulariser(0.1), Regulariser(0.5, 0), Regulariser(0.1, 0))
_MOST_SCORES = 1 << 20  # For each layer and regulariser while choosing: beyond it, rows are sampled.
_LEAST_GAIN = 0.01  # In macro accuracy.
_STANDARD_ERRORS = 3  # Hundreds of candidates are tried, and some will be lucky.


@dataclass(frozen=True)
class Choice:
    layers: tuple[int, ...]
    regulariser: Regulariser


def fit(material: Material, settings: Settings, track: Track) -> Fitted:
    rows = material.spoken.nonzero()[:, 0]
    weights, biases, scores = [], [], []
    with open_table(material) as table:
        choices = choose(table, settings, track)
        for encoder, choice in enumerate(choices):
            parts, bias, total = [], torch.zeros(()), torch.zeros(())
            for number in choice.layers:
                layer = Layer(table.read(encoder, number), material)
                [(weight, offset)] = layer.discriminants([choice.regulariser])
                parts.append(weight)
                bias = bias + offset - layer.centre @ weight
                total = total + _held_out(layer, material, rows, [choice.regulariser])[0]
                del layer  # Before the next is read.
            weights.append(torch.cat(parts))
            biases.append(bias)
            scores.append(total)
    factors = material.calibrate(scores, rows)
    tensors = {
        "weight": torch.cat([weight * factor for weight, factor in zip(weights, factors, strict=True)]),
        "bias": factors @ torch.stack(biases),
    }
    answers = material.answers(torch.stack(scores, -1) @ factors, rows)
    return Fitted(tensors, [each.layers for each in choices], answers, describe(material, choices))


def choose(table: Table, settings: Settings, track: Track) -> list[Choice]:
    """For each encoder, the usual choice unless another is clearly better on unheard groups.

    Low layers tell microphones apart, which passes for skill when each label has a microphone of its own.
    So labels that were split singly have no vote, and a small or uncertain gain is ignored.
    """
    material = table.material
    honest = torch.tensor([label not in material.folds.optimistic for label in material.labels])
    rows = (material.spoken & honest[material.label]).nonzero()[:, 0]
    order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
    rows = rows[order[: _MOST_SCORES // len(material.labels)]]
    choices = []
    for encoder, extractor in enumerate(material.extractors):
        depth = len(extractor.source.layers)
        spans = [tuple(range(*ends)) for ends in combinations(range(1, depth + 2), 2)]
        spans = (
            [tuple(sorted({*settings.layers[encoder]}))] if settings.layers else [usual_layers(depth), *spans]
        )
        # With few labels voting, always answering with those labels would win.
        if honest.sum() < max(2, len(honest) / 2):
            choices.append(Choice(spans[0], _REGULARISERS[0]))
            continue
        scores = {
            number: _held_out(Layer(table.read(encoder, number), material), material, rows, _REGULARISERS)
            for number in track(sorted(set().union(*spans)), "Comparing layers")
        }
        choices.append(_clearly_best(material, rows, spans, scores))
    return choices


def describe(material: Material, choices: Sequence[Choice]) -> list[str]:
    return [
        f"{extractor.source.model}: layers {', '.join(map(str, choice.layers))}; "
        f"shrinkage {choice.regulariser.shrinkage:g}, reversed-speech weight {choice.regulariser.distrust:g}."
        for extractor, choice in zip(material.extractors, choices, strict=True)
    ]


def _held_out(layer: Layer, material: Material, rows: Tensor, regularisers: Sequence[Regulariser]) -> Tensor:
    """(regularisers, rows, labels): each row's scores from the folds that it is not in."""
    scores = torch.empty(len(regularisers), len(rows), len(material.labels))
    for fold in material.fold[rows].unique().tolist():
        inside = material.fold[rows] == fold
        x = layer.x[rows[inside]]
        scores[:, inside] = torch.stack([x @ w + b for w, b in layer.discriminants(regularisers, fold)])
    return scores


def _clearly_best(
    material: Material, rows: Tensor, spans: Sequence[tuple[int, ...]], scores: dict[int, Tensor]
) -> Choice:
    """The first span and regulariser are the usual ones."""
    label, group, weights = material.label[rows], material.group[rows], material.weights(rows)
    # Each group's part of the macro accuracy, for each candidate.
    parts = torch.stack(
        [
            group.bincount(weights * (each.argmax(-1) == label))
            for span in spans
            for each in sum((scores[number] for number in span[1:]), scores[span[0]])
        ]
    )
    shares = group.bincount(weights)

    def gains_over(rival: int) -> tuple[Tensor, Tensor]:
        """Each candidate's gain, and its standard error, paired over groups."""
        gains = parts - parts[rival]
        return gains.sum(1), (gains - gains.sum(1, keepdim=True) * shares).norm(dim=1)

    candidates = [Choice(*each) for each in product(spans, _REGULARISERS)]
    gains, errors = gains_over(0)
    clear = gains > (_STANDARD_ERRORS * errors).clamp_min(_LEAST_GAIN)
    if not clear.any():
        return candidates[0]
    # The top score is partly luck. Of those that tie with it, keep the most of the usual layers.
    behind, errors = gains_over(int((gains * clear).argmax()))
    tied = (clear & (behind >= -errors)).nonzero()[:, 0].tolist()
    return candidates[max(tied, key=lambda at: (len({*candidates[at].layers} & {*spans[0]}), gains[at]))]
