"""Choosing the device and precision, and how much to batch there."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import torch

from fangyan.errors import ModelError, UsageError
from fangyan.options import LoadOptions
from fangyan.runtime.ahead import one_ahead
from fangyan.runtime.cores import set_threads
from fangyan.runtime.cuda import cuda_obstacle
from fangyan.runtime.kernels import best_kernel


@dataclass(frozen=True)
class Placement:
    device: torch.device
    precision: str
    # On a CPU, padding would only add work, and without it clips stay independent.
    pads: bool
    batch_clips: int
    batch_frames: int  # Of features, padding included: bounds the memory of a batch.
    accelerated: bool = False  # Decoder steps are recorded as graphs, and input is prepared ahead.

    @property
    def dtype(self) -> torch.dtype:
        """Of what passes between layers."""
        return torch.float32 if self.precision == "int8" else getattr(torch, self.precision)

    def feed[Item](self, work: Iterable[Item]) -> Iterable[Item]:
        """On a CPU, preparing ahead would only take cores from the model."""
        return one_ahead(work) if self.accelerated else work


def wants_cuda(device: str, precision: str) -> bool:
    """Unlike `choose_placement`, this takes no memory on a GPU."""
    if device == "cpu" or (device, precision) == ("auto", "int8"):
        return False
    obstacle = cuda_obstacle()
    if obstacle and device == "cuda":
        raise UsageError(obstacle)
    if obstacle and torch.cuda.is_available():
        logging.getLogger("fangyan").warning("Running on the CPU. %s", obstacle)
    return obstacle is None


def choose_placement(device: str, precision: str) -> Placement:
    if wants_cuda(device, precision):
        if precision == "int8":
            raise UsageError("int8 runs on the CPU only. On CUDA use bfloat16, float16 or float32.")
        if precision == "auto":
            precision = "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
        free_gigabytes = torch.cuda.mem_get_info()[0] >> 30
        frames = 3000 * max(1, free_gigabytes)
        return Placement(
            torch.device("cuda"), precision, pads=True, batch_clips=128, batch_frames=frames, accelerated=True
        )
    if precision == "auto":
        precision = "int8" if best_kernel() else "float32"
    elif precision == "int8" and not best_kernel():
        raise UsageError("int8 needs an x86 processor with AVX2, and PyTorch's int8 kernels. Use float32.")
    return Placement(torch.device("cpu"), precision, pads=False, batch_clips=8, batch_frames=9000)


def set_up(settings: LoadOptions) -> Placement:
    set_threads(settings.threads)
    return choose_placement(settings.device, settings.precision)


def out_of_memory() -> ModelError:
    return ModelError("The GPU ran out of memory. Free some of it, or use a smaller model or --device cpu.")
