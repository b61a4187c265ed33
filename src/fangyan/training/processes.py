"""The device, the precision, and the other processes of a run that `accelerate launch` or torchrun began."""

import atexit
from collections.abc import Sequence
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor

from fangyan.errors import UsageError
from fangyan.runtime.cores import set_threads
from fangyan.runtime.kernels import has_fast_bfloat16
from fangyan.runtime.placement import Placement, choose_placement, wants_cuda
from fangyan.training.recipe import Runtime
from fangyan.training.task import Tensors

_BUCKET = 1 << 24  # Numbers in one exchange.


class Processes:
    def __init__(self, settings: Runtime) -> None:
        set_threads(None)
        self.on_cuda = wants_cuda(settings.device, "float32")
        self.accelerator = Accelerator(cpu=not self.on_cuda)
        # Only now that each process has its own GPU: this takes memory on it.
        usual = choose_placement("cuda" if self.on_cuda else "cpu", "auto")
        self.device: torch.device = self.accelerator.device
        self.count: int = self.accelerator.num_processes
        self.rank: int = self.accelerator.process_index
        self.is_main = self.rank == 0
        if self.count > 1:
            atexit.register(self.accelerator.state.destroy_process_group)
        self.precision: str = settings.precision
        if self.precision == "auto" and self.on_cuda:
            self.precision = usual.precision
        elif self.precision == "auto":
            self.precision = "bfloat16" if has_fast_bfloat16() else "float32"
        elif self.precision == "float16" and not self.on_cuda:
            raise UsageError("float16 training needs a CUDA device. On a CPU use bfloat16 or float32.")
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.precision == "float16")

    @property
    def placement(self) -> Placement:
        """For decoding under `autocast`."""
        return Placement(self.device, "float32", pads=True, batch_clips=32, batch_frames=20_000)

    def autocast(self) -> torch.autocast:
        enabled = self.precision != "float32"
        return torch.autocast(self.device.type, getattr(torch, self.precision) if enabled else None, enabled)

    def move(self, batch: Tensors) -> Tensors:
        return {name: tensor.to(self.device, non_blocking=True) for name, tensor in batch.items()}

    def gather[T](self, items: list[T]) -> list[T]:
        """Every process's items, in the order of the processes."""
        return gather_object(items)

    def total(self, number: float) -> float:
        if self.count == 1:
            return number
        return float(self.accelerator.reduce(torch.tensor(number, device=self.device), "sum"))

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Sum gradients over the processes, in place.

        DistributedDataParallel would need the same parameters to learn throughout, and a batch in every
        process. Staged freezing and skipped clips allow neither.
        """
        if self.count == 1:
            return
        bucket: list[Tensor] = []
        for tensor in tensors:
            bucket.append(tensor)
            if tensor is tensors[-1] or sum(each.numel() for each in bucket) >= _BUCKET:
                flat: Any = self.accelerator.reduce(torch.cat([each.flatten() for each in bucket]), "sum")
                for each, summed in zip(bucket, flat.split([each.numel() for each in bucket]), strict=True):
                    each.copy_(summed.view_as(each))
                bucket = []
