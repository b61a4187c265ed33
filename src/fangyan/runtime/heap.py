"""Steering glibc's allocator, which decides much of the CPU path's speed and memory. Harmless elsewhere."""

import ctypes
import sys

import torch


def keep_activations() -> None:
    """Once glibc has freed a block this large, it keeps smaller ones for reuse.

    Otherwise it hands each back to the system, and faulting the pages in again takes a tenth of the time.
    """
    torch.empty(31 << 20, dtype=torch.uint8)


def release_gaps() -> None:
    """Hand back the gaps that tensors of ever-changing sizes leave, which would grow for hours."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
