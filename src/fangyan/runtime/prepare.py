"""Deriving the int8 form of a network, and keeping it on disk."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from fangyan.files import cache_folder, staged
from fangyan.nn.cache import DecoderCache
from fangyan.nn.config import NetworkConfig
from fangyan.nn.layers import DotProduct
from fangyan.nn.network import Network
from fangyan.runtime.int8 import BFloat16DotProduct, Int8Linear, PatchConv, quantise
from fangyan.runtime.kernels import Kernel, has_fast_bfloat16

FORMAT = 1  # Part of the cache key: raise it when the stored tensors or the way to choose them change.
MAX_ERROR = 0.08  # Of a layer's output, relative to how much that output varies.
_LEAST_INPUTS = 64  # A narrower product gains nothing from int8.

# Gives the features and decoder tokens on which to see which layers int8 would harm.
Example = Callable[[Network], tuple[Tensor, list[int]]]
Module = TypeVar("Module", bound=nn.Module)


def int8_network(
    config: NetworkConfig,
    identity: str,
    load_float: Callable[[], Network],
    example: Example,
    kernel: Kernel,
) -> Network:
    """The int8 form of one of our own networks."""

    def empty() -> Network:
        with torch.device("meta"):
            return Network(config)

    measure = partial(layer_errors, example=example, kernel=kernel)
    return int8_module(f"{config} {identity}", empty, load_float, measure, kernel)


def int8_module(
    identity: str,
    empty: Callable[[], Module],
    load_float: Callable[[], Module],
    measure: Callable[[Module], Mapping[str, float]],
    kernel: Kernel,
) -> Module:
    """The int8 form of the weights that `identity` names, prepared now unless it is cached.

    `empty` builds the module with its state on the meta device, and `measure` gives its `module_errors`.
    """
    key = hashlib.sha256(f"{FORMAT} {kernel.weight_limit} {identity}".encode()).hexdigest()
    path = cache_folder() / "int8" / f"{key}.safetensors"
    # Whatever is wrong with a cached file, it can be made again.
    with suppress(OSError, SafetensorError, KeyError):
        return _read(empty, path, kernel)
    state = _prepare(load_float(), measure, kernel)
    with suppress(OSError, SafetensorError):
        with staged(path) as temporary:
            save_file(state, temporary)
        # Rounding can depend on where a tensor lies in memory, and the first run must equal later ones.
        return _read(empty, path, kernel)
    return _assemble(empty(), state, state.__getitem__, kernel)


def layer_errors(network: Network, example: Example, kernel: Kernel) -> dict[str, float]:
    """The `module_errors` of one of our own networks."""
    features, tokens = example(network)

    def run() -> None:
        encoded, lengths = network.encoder(features[None], torch.tensor([len(features)]))
        cache = DecoderCache([network.decoder.remember(encoded, lengths)])
        network.decoder.output(network.decoder(torch.tensor([tokens]), cache))
        if network.ctc is not None:
            network.ctc(encoded)

    return module_errors(network, run, kernel)


def module_errors(network: nn.Module, run: Callable[[], object], kernel: Kernel) -> dict[str, float]:
    """For each linear layer, how far int8 lands from float32 on the inputs that `run` brings it."""
    errors: dict[str, list[Tensor]] = defaultdict(list)
    twins: dict[str, Int8Linear] = {}  # The latest only: a convolution calls its layer many times in a row.

    def compare(name: str, layer: nn.Linear, inputs: tuple[Tensor], output: Tensor) -> None:
        if name not in twins:
            twins.clear()
            twins[name] = Int8Linear(kernel, *quantise(layer.weight, kernel), layer.bias)
        exact, rounded = output.flatten(0, -2), twins[name](inputs[0]).flatten(0, -2)
        # A constant part carries no information, and a huge one would hide the loss of everything else.
        varying = exact - exact.mean(0)
        errors[name].append((rounded - exact).norm(dim=1) / varying.norm(dim=1).clamp_min(1e-12))

    hooks = [
        layer.register_forward_hook(partial(compare, name))
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear) and layer.in_features >= _LEAST_INPUTS
    ]
    with torch.inference_mode():
        run()
    for hook in hooks:
        hook.remove()
    return {name: float(torch.cat(rows).quantile(0.75)) for name, rows in errors.items()}


def _lower(network: Module) -> Module:
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.Conv2d) and module.weight[0].numel() >= _LEAST_INPUTS:
            lowered: nn.Module = PatchConv(module)
            if sides := int(module.padding[1]):  # PatchConv pads the first axis only.
                lowered = nn.Sequential(nn.ZeroPad2d((sides, sides, 0, 0)), lowered)
            network.set_submodule(name, lowered)
    return network


def _prepare(
    network: Module, measure: Callable[[Module], Mapping[str, float]], kernel: Kernel
) -> dict[str, Tensor]:
    state = dict(_lower(network).state_dict())
    for name, error in measure(network).items():
        if error <= MAX_ERROR:
            state[f"{name}.weight"], state[f"{name}.scale"] = quantise(state[f"{name}.weight"], kernel)
    return {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in state.items()}


def _read(empty: Callable[[], Module], path: Path, kernel: Kernel) -> Module:
    # Mapped tensors cost memory only where they are touched, which suits embedding tables. int8 weights are
    # read instead: they are repacked, and their mapped pages would stay resident beside the packed copy.
    with safe_open(path, "pt", backend="pread") as file:
        return _assemble(empty(), load_file(path), file.get_tensor, kernel)


def _assemble(
    network: Module, state: Mapping[str, Tensor], read: Callable[[str], Tensor], kernel: Kernel
) -> Module:
    def pack(name: str) -> Int8Linear:
        bias = read(f"{name}.bias") if f"{name}.bias" in state else None
        return Int8Linear(kernel, read(f"{name}.weight"), read(f"{name}.scale"), bias)

    _lower(network)
    names = [key.removesuffix(".scale") for key in state if key.endswith(".scale")]
    with ThreadPoolExecutor(min(torch.get_num_threads(), 4)) as pool:
        for name, layer in zip(names, pool.map(pack, names), strict=True):
            network.set_submodule(name, layer)
    if has_fast_bfloat16():
        for name in [name for name, module in network.named_modules() if isinstance(module, DotProduct)]:
            network.set_submodule(name, BFloat16DotProduct())
    network.load_state_dict({name: state[name] for name in network.state_dict()}, assign=True)
    return network.eval().requires_grad_(False)
