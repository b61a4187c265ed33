"""What training adds to a network. It is applied from outside, so that inference pays for none of it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from fangyan.nn.branchformer import GatedMlp
from fangyan.nn.cache import KVCache
from fangyan.nn.config import NetworkConfig
from fangyan.nn.layers import DepthwiseConv, Subsampling, depthwise
from fangyan.nn.network import Encoder, Network
from fangyan.search.ctc import BLANK

_BLANK_ODDS = 5  # About six frames of 40 ms go by for each character.
_BRANCH_ENDS = ("out", "down", "merge")  # The layers whose output joins the residual stream.


class UncachedPass(KVCache):
    """For a decoder that reads whole targets at once. Keeping nothing lets a block be run a second time."""

    def append(self, layer: int, new: Tensor) -> Tensor:
        return new


@torch.no_grad()
def fresh_network(config: NetworkConfig, encoder: type[Encoder]) -> Network:
    """Random weights. With PyTorch's own, an encoder soon gives the same output whatever it hears."""
    network = Network(config, encoder)
    for module in network.modules():
        if isinstance(module, nn.Embedding):
            nn.init.normal_(module.weight, std=module.embedding_dim**-0.5)
        elif isinstance(module, Subsampling):
            # Zero biases let the sound dominate, and the encoder multiplies the output by √width.
            for layer in (module.first, module.second, module.out):
                nn.init.zeros_(layer.get_parameter("bias"))
            nn.init.kaiming_normal_(module.first.weight)
            nn.init.kaiming_normal_(module.second.weight)
            module.out.weight.mul_(2 * module.out.out_features**-0.5)
        elif isinstance(module, GatedMlp):
            nn.init.ones_(module.conv.get_parameter("bias"))  # An open gate.
    if network.ctc is not None:
        expect_blanks(network.ctc)
    return network


@torch.no_grad()
def expect_blanks(head: nn.Linear) -> None:
    """Most frames are blank. An encoder left to learn that does so by making all its frames alike."""
    bias = nn.init.zeros_(head.get_parameter("bias"))
    bias[BLANK] = math.log(_BLANK_ODDS * len(bias))


def add_dropout(network: Network, rate: float) -> None:
    def drop(layer: nn.Module, inputs: object, output: Tensor) -> Tensor:
        return F.dropout(output, rate, layer.training)

    for name, module in network.named_modules():
        if rate and name.rpartition(".")[2] in _BRANCH_ENDS:
            module.register_forward_hook(drop)


def checkpoint_blocks(network: Network) -> None:
    """Keep only each block's input, and compute the rest again in the backward pass."""

    def run(forward: Callable[..., Any], *inputs: Any) -> Any:
        if not torch.is_grad_enabled():
            return forward(*inputs)
        return checkpoint(forward, *inputs, use_reentrant=False)

    for block in (*network.encoder.blocks, *(network.decoder.blocks if network.decoder else ())):
        block.forward = partial(run, block.forward)


def quicken_convolutions(network: Network) -> None:
    """On a CPU, the stock gradient of a depthwise filter takes several times as long as a convolution."""

    def run(layer: DepthwiseConv, x: Tensor) -> Tensor:
        convolve = _Depthwise.apply if x.is_cpu and torch.is_grad_enabled() else depthwise
        return convolve(x, layer.weight, layer.bias)

    for module in network.modules():
        if isinstance(module, DepthwiseConv):
            module.forward = partial(run, module)  # type: ignore[method-assign]


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return depthwise(x, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = (each.to(gradient.dtype) for each in context.saved_tensors)
        for_x, for_weight, for_bias = context.needs_input_grad
        edge = weight.shape[2] - 1
        # With the clips as the rows of one image, the gradient is a filter to slide over the input.
        image, filters = x[None].permute(0, 3, 1, 2), gradient.permute(2, 0, 1)[:, None]
        return (
            depthwise(F.pad(gradient, (0, 0, edge, edge)), weight.flip(2), None) if for_x else None,
            F.conv2d(image, filters, groups=len(weight))[0] if for_weight else None,
            gradient.sum((0, 1)) if for_bias else None,
        )
