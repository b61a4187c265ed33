"""Deriving the int8 form of a network, and keeping it on disk."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor, nn

from fangyan.files import cache_folder
from fangyan.nn.layers import DotProduct
from fangyan.runtime.calibration import Probe, safe_replacements
from fangyan.runtime.int8 import BFloat16DotProduct, Int8Linear, PatchConv, quantise
from fangyan.runtime.kernels import Kernel, best_kernel, has_fast_bfloat16
from fangyan.runtime.placement import Placement, out_of_memory
from fangyan.runtime.tensor_cache import CACHE_ERRORS, Reader, open_tensors, remove_abandoned, write_tensors

FORMAT = 2  # Part of the cache key: raise it when the stored tensors or the way to choose them change.
_LEAST_INPUTS = 64  # A narrower product gains nothing from int8.
# In a prepared state, these endings follow the name of each module that has left float32.
_INT8, _BFLOAT16 = ".scale", ".bfloat16"


def placed_module[Module: nn.Module](
    placement: Placement,
    identity: Callable[[], str],
    empty: Callable[[], Module],
    load: Callable[[torch.dtype], Module],
    probes: Callable[[Module], Sequence[Probe]],
) -> Module:
    """A network on its device and in its precision. The int8 form is prepared now unless it is cached.

    `identity` names the weights, `empty` builds the module with its state on the meta device, and `probes`
    gives the runs on which int8 is compared with float32.
    """
    if placement.precision != "int8" or not (kernel := best_kernel()):
        try:
            return load(placement.dtype).to(placement.device)
        except torch.OutOfMemoryError as error:
            raise out_of_memory() from error
    key = f"{FORMAT} {kernel.weight_limit} {has_fast_bfloat16()} {identity()}"
    path = cache_folder() / "int8" / f"{hashlib.sha256(key.encode()).hexdigest()}.safetensors"
    remove_abandoned(path.parent)
    with suppress(*CACHE_ERRORS, KeyError):
        return _read(empty, path, kernel)
    state = _prepare(_lower(load(torch.float32)), probes, kernel)
    with suppress(*CACHE_ERRORS):
        write_tensors(path, state)
        # Rounding can depend on where a tensor lies in memory, and the first run must equal later ones.
        return _read(empty, path, kernel)
    return _assemble(empty(), state, state.__getitem__, kernel)


def _lower[Module: nn.Module](network: Module) -> Module:
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.Conv2d) and module.weight[0].numel() >= _LEAST_INPUTS:
            lowered: nn.Module = PatchConv(module)
            if sides := int(module.padding[1]):  # PatchConv pads the first axis only.
                lowered = nn.Sequential(nn.ZeroPad2d((sides, sides, 0, 0)), lowered)
            network.set_submodule(name, lowered)
    return network


def _prepare[Module: nn.Module](
    network: Module, probes: Callable[[Module], Sequence[Probe]], kernel: Kernel
) -> dict[str, Tensor]:
    state = dict(network.state_dict())
    for name in safe_replacements(network, _replacements(network, kernel), probes(network)):
        if isinstance(network.get_submodule(name), DotProduct):
            state[name + _BFLOAT16] = torch.tensor([True])
        else:
            state[f"{name}.weight"], state[name + _INT8] = quantise(state[f"{name}.weight"], kernel)
    # In place, so that each new int8 tensor is freed as it is copied. The copies share no memory.
    for name, tensor in state.items():
        state[name] = tensor.clone(memory_format=torch.contiguous_format)
    return state


def _replacements(network: nn.Module, kernel: Kernel) -> dict[str, nn.Module]:
    """The faster form of every module that has one."""
    faster: dict[str, nn.Module] = {}
    for name, module in network.named_modules():
        if isinstance(module, nn.Linear) and module.in_features >= _LEAST_INPUTS:
            faster[name] = Int8Linear(kernel, *quantise(module.weight, kernel), module.bias)
        elif isinstance(module, DotProduct) and has_fast_bfloat16():
            faster[name] = BFloat16DotProduct()
    return faster


def _read[Module: nn.Module](empty: Callable[[], Module], path: Path, kernel: Kernel) -> Module:
    # Mapped tensors cost memory only where they are touched, which suits embedding tables. int8 weights are
    # read instead: they are repacked, and their mapped pages would stay resident beside the packed copy.
    with open_tensors(path) as (mapped, read):
        return _assemble(empty(), mapped, read, kernel)


def _assemble[Module: nn.Module](
    network: Module, state: Mapping[str, Tensor], read: Reader, kernel: Kernel
) -> Module:
    def marked(ending: str) -> list[str]:
        return [key.removesuffix(ending) for key in state if key.endswith(ending)]

    def pack(name: str) -> Int8Linear:
        bias = read(f"{name}.bias") if f"{name}.bias" in state else None
        return Int8Linear(kernel, read(f"{name}.weight"), read(name + _INT8), bias)

    _lower(network)
    names = marked(_INT8)
    with ThreadPoolExecutor(min(torch.get_num_threads(), 4)) as pool:
        for name, layer in zip(names, pool.map(pack, names), strict=True):
            network.set_submodule(name, layer)
    for name in marked(_BFLOAT16):
        network.set_submodule(name, BFloat16DotProduct())
    network.load_state_dict({name: state[name] for name in network.state_dict()}, assign=True)
    return network.eval().requires_grad_(False)
