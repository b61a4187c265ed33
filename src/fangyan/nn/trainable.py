"""What training adds to a network. It is applied from outside, so that inference pays for none of it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from fangyan.nn.cache import DecoderCache
from fangyan.nn.config import NetworkConfig
from fangyan.nn.network import Network

_BRANCH_ENDS = ("out", "down", "merge")  # The layers whose output joins the residual stream.


class UncachedPass(DecoderCache):
    """For a decoder that reads whole targets at once. Keeping nothing lets a block be run a second time."""

    def append(self, layer: int, new: Tensor) -> Tensor:
        return new


def fresh_network(config: NetworkConfig) -> Network:
    """Random weights. Tables are left empty by their constructor, and the rest keeps PyTorch's own."""
    network = Network(config)
    for module in network.modules():
        if isinstance(module, nn.Embedding):
            nn.init.normal_(module.weight, std=module.embedding_dim**-0.5)
    return network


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

    for block in (*network.encoder.blocks, *network.decoder.blocks):
        block.forward = partial(run, block.forward)
