"""Handing freed memory back to the system, where glibc would keep it."""

import ctypes
import sys


def release_gaps() -> None:
    """Hand back the gaps that tensors of ever-changing sizes leave, which would grow for hours."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
