"""TabPFN, which learns in context: the identifier holds a table of examples, and no trained weights.

Version 2 is used. Its weights are under the Prior Labs License, which is Apache 2.0 with a requirement of
attribution; those of later versions are for non-commercial use only.
"""

import math
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fangyan.errors import ModelError
from fangyan.identification.back_ends.discriminant import Layer, Regulariser
from fangyan.identification.back_ends.linear import Linear
from fangyan.identification.back_ends.linear_training import choose, describe
from fangyan.identification.encoders import Steps
from fangyan.identification.material import Fitted, Material, Track, open_table
from fangyan.identification.settings import Settings

LICENCE = "TabPFN v2 is by Prior Labs, under the Prior Labs License: Apache 2.0 with required attribution."
_MOST_CLASSES = 10  # What its network can write.
_MOST_ROWS = 2048
_COLUMNS = 120
_MOST_QUERIES = 1024  # At a time.


def require_tabpfn() -> None:
    if find_spec("tabpfn") is None:
        raise ModelError("This back end needs TabPFN. In fangyan's folder: pip install '.[tabpfn]'")


def new_estimator(device: torch.device) -> Any:
    require_tabpfn()
    from tabpfn import TabPFNClassifier
    from tabpfn.constants import ModelVersion

    # The cache spares reading the whole table again for each batch of clips.
    return TabPFNClassifier.create_default_for_version(
        ModelVersion.V2,
        device=str(device),
        n_estimators=4,
        fit_mode="fit_with_cache",
        ignore_pretraining_limits=True,
    )


class ManyClasses:
    """Beyond ten labels, each of several estimators tells up to nine from each other and from the rest."""

    def __init__(self, table: Tensor, labels: Tensor) -> None:
        count = int(labels.max()) + 1
        parts = 1 if count <= _MOST_CLASSES else math.ceil(count / (_MOST_CLASSES - 1))
        self._groups, self._estimators = np.array_split(np.arange(count), parts), []
        known = labels.cpu().numpy()
        for group in self._groups:
            classes = np.where(np.isin(known, group), known - group[0], len(group))
            estimator = new_estimator(table.device)
            try:
                self._estimators.append(estimator.fit(table.cpu().numpy(), classes))
            except (RuntimeError, OSError) as error:
                raise ModelError(f"TabPFN could not start: {error}") from error

    def scores(self, table: Tensor) -> Tensor:
        columns = [
            np.concatenate([each.predict_proba(rows.numpy()) for rows in table.cpu().split(_MOST_QUERIES)])[
                :, : len(group)
            ]
            for group, each in zip(self._groups, self._estimators, strict=True)
        ]
        return torch.from_numpy(np.concatenate(columns, axis=1)).to(table).clamp_min(1e-6).log()


class TabPfn:
    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self._columns, self._factor = Linear(tensors), tensors["factor"]
        self._estimator = ManyClasses(tensors["table"], tensors["labels"])

    def scores(self, segments: Sequence[Steps]) -> Tensor:
        return self._estimator.scores(self._columns.scores(segments)) * self._factor


def fit(material: Material, settings: Settings, track: Track) -> Fitted:
    """Layers are chosen as for the linear back end. The first fold is held out, to calibrate and report."""
    weights, biases, tables, trials = [], [], [], []
    with open_table(material) as table:
        choices = choose(table, settings, track)
        count = max(1, _COLUMNS // sum(len(choice.layers) for choice in choices))
        for encoder, choice in enumerate(choices):
            for number in choice.layers:
                layer = Layer(table.read(encoder, number), material)
                weights.append(_components(layer, material, choice.regulariser, count, None))
                biases.append(-layer.centre @ weights[-1])
                tables.append(layer.x @ weights[-1])
                trials.append(layer.x @ _components(layer, material, choice.regulariser, count, 0))
    trial, shown = torch.cat(trials, 1), _sample(material, material.fold != 0)
    held_out = (material.spoken & (material.fold == 0)).nonzero()[:, 0]
    device = material.extractors[0].placement.device
    scores = ManyClasses(trial[shown].to(device), material.label[shown]).scores(trial[held_out])
    factor, shown = material.calibrate([scores], held_out), _sample(material, material.fold >= 0)
    tensors = {
        "weight": torch.block_diag(*weights),
        "bias": torch.cat(biases),
        "table": torch.cat(tables, 1)[shown],
        "labels": material.label[shown],
        "factor": factor,
    }
    notes = [*describe(material, choices), LICENCE]
    return Fitted(
        tensors, [each.layers for each in choices], material.answers(scores * factor, held_out), notes
    )


def _components(
    layer: Layer, material: Material, regulariser: Regulariser, count: int, held_out: int | None
) -> Tensor:
    """(width, count): the principal directions, once what varies within a label has been made even."""
    _, [factor] = layer.covariances([regulariser], held_out)
    whiten = torch.linalg.inv(factor).T
    x = layer.x[material.spoken & (material.fold != (-1 if held_out is None else held_out))]
    return whiten @ torch.linalg.eigh(whiten.T @ x.T.cov() @ whiten).eigenvectors[:, -count:]


def _sample(material: Material, allowed: Tensor) -> Tensor:
    """As many rows of each label, since TabPFN takes their shares for the prior."""
    generator = torch.Generator().manual_seed(0)
    groups = [
        (allowed & material.spoken & (material.label == each)).nonzero()[:, 0]
        for each in range(len(material.labels))
    ]
    size = min(_MOST_ROWS // len(groups), *map(len, groups))
    return torch.cat([rows[torch.randperm(len(rows), generator=generator)[:size]] for rows in groups])
