"""Reading CAM++'s published state dict into our network, with its batch norms folded."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from fangyan.errors import ModelError
from fangyan.models.pickles import read_pickle
from fangyan.models.weights import Weights
from fangyan.nn.campplus import CamPlusPlus, CamPlusPlusConfig

FILE_NAMES = ("campplus_cn_en_common.pt", "campplus_cn_common.bin")
_NORM_EPSILON = 1e-5


def read_campplus(path: Path) -> CamPlusPlus:
    """The network on the CPU. A missing, misshapen or unknown tensor is an error."""
    path = _find_file(path)
    tensors = read_pickle(path)
    if not isinstance(tensors, Mapping) or "xvector.tdnn.linear.weight" not in tensors:
        raise ModelError(
            f"{path} does not hold the weights of CAM++, the only speaker model that is supported."
        )
    weights = Weights(path, {key: each for key, each in tensors.items() if "num_batches_tracked" not in key})
    config = _config(weights)
    try:
        state = _State(weights, config)
        # Drawing so few weights is faster than the meta device, whose first use imports sympy.
        with torch.random.fork_rng(devices=[]):
            network = CamPlusPlus(config)
        network.load_state_dict(state, assign=True)
    except RuntimeError as error:
        raise ModelError(f"{path} holds tensors whose shapes do not fit CAM++.") from error
    if weights.tensors:
        unknown = list(weights.tensors)
        raise ModelError(f"{path} holds {len(unknown)} unknown tensors, such as {unknown[0]}.")
    return network.requires_grad_(False)


def _find_file(path: Path) -> Path:
    for candidate in (path, *(path / name for name in FILE_NAMES)):
        if candidate.is_file():
            return candidate
    raise ModelError(f"{path} is neither CAM++'s weights nor a folder that holds {' or '.join(FILE_NAMES)}.")


def _config(weights: Weights) -> CamPlusPlusConfig:
    return CamPlusPlusConfig(
        head_channels=len(weights["head.conv1.weight"]),
        width=len(weights["xvector.tdnn.linear.weight"]),
        bottleneck=len(weights["xvector.block1.tdnnd1.linear1.weight"]),
        growth=len(weights["xvector.block1.tdnnd1.cam_layer.linear_local.weight"]),
        layers=tuple(weights.count(f"xvector.block{number}.") for number in (1, 2, 3)),
        embedding=len(weights["xvector.dense.linear.weight"]),
    )


class _State(dict[str, Tensor]):
    """Our network's state. Each of the makers' tensors is taken out of `weights` as it is used."""

    def __init__(self, weights: Weights, config: CamPlusPlusConfig) -> None:
        self._weights = weights
        self._layer("head.first", "head.conv1", "head.bn1")
        for number in range(4):
            ours, theirs = f"head.blocks.{number}", f"head.layer{number // 2 + 1}.{number % 2}"
            self._layer(f"{ours}.first", f"{theirs}.conv1", f"{theirs}.bn1")
            self._layer(f"{ours}.second", f"{theirs}.conv2", f"{theirs}.bn2")
            if number % 2 == 0:
                self._layer(f"{ours}.shortcut", f"{theirs}.shortcut.0", f"{theirs}.shortcut.1")
        self._layer("head.last", "head.conv2", "head.bn2")
        self._layer("head.tdnn", "xvector.tdnn.linear", "xvector.tdnn.nonlinear.batchnorm")
        for block, count in enumerate(config.layers):
            for layer in range(count):
                self._dense(f"blocks.{block}.layers.{layer}", f"xvector.block{block + 1}.tdnnd{layer + 1}")
            ours, theirs = f"blocks.{block}.transition", f"xvector.transit{block + 1}"
            self[f"{ours}.scale"], self[f"{ours}.shift"] = self._norm(f"{theirs}.nonlinear.batchnorm")
            is_last = block + 1 == len(config.layers)
            self._layer(
                f"{ours}.linear", f"{theirs}.linear", "xvector.out_nonlinear.batchnorm" if is_last else None
            )
        self._layer("embedding", "xvector.dense.linear", "xvector.dense.nonlinear.batchnorm", affine=False)

    def _dense(self, ours: str, theirs: str) -> None:
        norm = self._norm(f"{theirs}.nonlinear1.batchnorm")
        self[f"{ours}.bottleneck.scale"], self[f"{ours}.bottleneck.shift"] = norm
        self._layer(f"{ours}.bottleneck.linear", f"{theirs}.linear1", f"{theirs}.nonlinear2.batchnorm")
        taps = self._weights.pop(f"{theirs}.cam_layer.linear_local.weight")
        self[f"{ours}.taps.weight"] = taps.permute(2, 0, 1).flatten(0, 1)
        self._layer(f"{ours}.squeeze", f"{theirs}.cam_layer.linear1", biased=True)
        self._layer(f"{ours}.excite", f"{theirs}.cam_layer.linear2", biased=True)

    def _layer(
        self, ours: str, theirs: str, norm: str | None = None, *, affine: bool = True, biased: bool = False
    ) -> None:
        """A convolution, and the batch norm after it if there is one. A pointwise one becomes linear."""
        weight = self._weights.pop(f"{theirs}.weight")
        bias = self._weights.pop(f"{theirs}.bias") if biased else torch.zeros(len(weight))
        if norm:
            scale, bias = self._norm(norm, affine)
            weight = weight * scale.view(-1, *[1] * (weight.ndim - 1))
        if weight.ndim == 4:
            weight = weight.contiguous(memory_format=torch.channels_last)
        self[f"{ours}.weight"] = weight.squeeze(2) if weight.ndim == 3 else weight
        self[f"{ours}.bias"] = bias

    def _norm(self, name: str, affine: bool = True) -> tuple[Tensor, Tensor]:
        """A batch norm as a scale and a shift."""
        scale = (self._weights.pop(f"{name}.running_var") + _NORM_EPSILON).rsqrt()
        shift = -self._weights.pop(f"{name}.running_mean") * scale
        if not affine:
            return scale, shift
        gain = self._weights.pop(f"{name}.weight")
        return scale * gain, shift * gain + self._weights.pop(f"{name}.bias")
