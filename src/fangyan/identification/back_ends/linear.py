"""A linear map of each layer's mean over the speech."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from fangyan.identification.encoders import Steps, pool


class Linear:
    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self._weight, self._bias = tensors["weight"], tensors["bias"]

    def scores(self, segments: Sequence[Steps]) -> Tensor:
        pooled = torch.stack([torch.cat([pool(steps).flatten() for steps in each]) for each in segments])
        return pooled @ self._weight + self._bias
