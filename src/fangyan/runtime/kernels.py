"""int8 matrix products on x86, from the two libraries that ship inside torch."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

# Takes rows and, for each, the size of one step; gives the product in those steps, as float32.
Product = Callable[[Tensor, Tensor], Tensor]

_ZERO = 128  # Both libraries want unsigned activations.
_WARNING_FILTERS = threading.Lock()  # Layers are packed in threads, which share the filters.


@cache
def _rounding_row(width: int) -> Tensor:
    """Added to a float32, this leaves it rounded, plus the zero point, in its lowest byte.

    That is six times faster than rounding and casting. It is a row since torch vectorises one scalar at most.
    """
    return torch.full((width,), 1.5 * 2**23 + _ZERO)


@dataclass(frozen=True)
class Kernel:
    weight_limit: int
    pack: Callable[[Tensor, Tensor], Product]  # From int8 weights (outputs, inputs) and each output's scale.


def _pack_onednn(weight: Tensor, scale: Tensor) -> Product:
    packed = torch.ops.onednn.qlinear_prepack(weight, None)
    offsets = torch.zeros(1, dtype=torch.long)
    rounding = _rounding_row(weight.shape[1])
    multiply = torch.ops.onednn.qlinear_pointwise.default

    def product(rows: Tensor, steps: Tensor) -> Tensor:
        levels = torch.addcdiv(rounding, rows, steps).view(torch.int32).to(torch.uint8)
        return multiply(
            levels, 1.0, _ZERO, packed, scale, offsets, None, 1.0, 0, torch.float32, "none", [], ""
        )

    return product


def _pack_fbgemm(weight: Tensor, scale: Tensor) -> Product:
    with _WARNING_FILTERS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*quantized tensor creation functions")
        offsets = torch.zeros(len(scale), dtype=torch.long)
        quantised = torch._make_per_channel_quantized_tensor(weight, scale.double(), offsets, 0)
    packed = torch.ops.quantized.linear_prepack(quantised, None)
    multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default
    return lambda rows, steps: multiply(rows / steps, 1.0, _ZERO, packed)


ONEDNN = Kernel(127, _pack_onednn)
# Without VNNI, pairs of products are summed in 16 bits, which full-range weights overflow. oneDNN is also
# five times slower there on the few rows of a decoder step.
FBGEMM = Kernel(63, _pack_fbgemm)
NARROW_ONEDNN = Kernel(63, _pack_onednn)  # For a PyTorch without FBGEMM's operators.


@cache
def best_kernel() -> Kernel | None:
    """The kernel for this processor, or None if no fast one works on it."""
    abilities = torch.cpu.get_capabilities()
    if not abilities.get("avx2"):
        return None
    has_vnni = abilities.get("avx512_vnni") or abilities.get("avx_vnni")
    fastest_first = (ONEDNN, FBGEMM, NARROW_ONEDNN) if has_vnni else (FBGEMM, NARROW_ONEDNN)
    return next(filter(_is_exact, fastest_first), None)


def _is_exact(kernel: Kernel) -> bool:
    """Whether the kernel runs, and gets products right up to the largest.

    PyTorch promises neither library's operators, and has deprecated the tensors that FBGEMM's take. A setting
    can also keep a library from instructions that the processor has.
    """
    limit, generator = kernel.weight_limit, torch.Generator().manual_seed(0)
    weight = torch.randint(-limit, limit + 1, (48, 64), generator=generator)
    rows = torch.randint(-127, 128, (3, 64), generator=generator).float()
    weight[0], weight[1], rows[0] = limit, -limit, 127
    scale = 2.0 ** (torch.arange(len(weight)) % 3)
    try:
        found = kernel.pack(weight.to(torch.int8), scale)(rows * 2, torch.full((len(rows), 1), 2.0))
    except AttributeError, RuntimeError, TypeError:
        return False
    return found.equal((rows.double() @ weight.double().T * scale).float())


def has_fast_bfloat16() -> bool:
    return best_kernel() is ONEDNN and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
