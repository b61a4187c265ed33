"""Muon for a layer's matrices, and AdamW for everything else.

PyTorch's own Muon always multiplies in bfloat16, which is ten times the cost of a whole step on a processor
without that format.
"""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from fangyan.runtime.kernels import has_fast_bfloat16

_MOMENTUM = 0.95
_QUINTIC, _ROUNDS = (3.4445, -4.7750, 2.0315), 5  # Pushes every singular value towards 1.
_ADAM_SIZE = 0.2  # The usual root mean square of an update by Adam.


class AdamWithMuon(torch.optim.AdamW):
    """The groups marked `muon` are updated by Muon, with steps of the size that AdamW's have."""

    def __init__(self, groups: list[dict[str, Any]], betas: tuple[float, float]) -> None:
        super().__init__(groups, betas=betas, fused=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if group["muon"]:
                self._muon_step(group)
        super().step()

    def _muon_step(self, group: dict[str, Any]) -> None:
        alike = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                alike[matrix.shape].append(matrix)
        for shape, matrices in alike.items():
            updates = _orthogonalised(torch.stack([self._look_ahead(each) for each in matrices]))
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(update, alpha=group["lr"] * _ADAM_SIZE * math.sqrt(max(shape)))
                matrix.grad = None  # AdamW passes over what has no gradient.

    def _look_ahead(self, matrix: Tensor) -> Tensor:
        assert matrix.grad is not None
        momentum = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
        return matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)


def _orthogonalised(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    x = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp_min(1e-7)
    if has_fast_bfloat16() or not x.is_cpu:
        x = x.bfloat16()
    first, third, fifth = _QUINTIC
    for _ in range(_ROUNDS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth), x, beta=first)
    return x
