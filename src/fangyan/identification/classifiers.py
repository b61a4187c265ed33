"""What the back ends have in common once they are trained."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Protocol

import torch
from torch import Tensor

from fangyan.identification.encoders import Steps
from fangyan.identification.stored import StoredIdentifier


class Classifier(Protocol):
    def __init__(self, tensors: Mapping[str, Tensor]) -> None: ...

    def scores(self, segments: Sequence[Steps]) -> Tensor:
        """(segments, labels): calibrated log probabilities, up to a constant in each row."""


_CLASSES = {"linear": "Linear", "tabpfn": "TabPfn", "neural": "Neural"}


def open_classifier(stored: StoredIdentifier, device: torch.device) -> Classifier:
    module = import_module(f"fangyan.identification.back_ends.{stored.back_end}")
    tensors = {name: tensor.to(device) for name, tensor in stored.classifier_tensors().items()}
    return getattr(module, _CLASSES[stored.back_end])(tensors)
