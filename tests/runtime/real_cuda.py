"""Counting on a real GPU what the simulated one counts."""

import warnings
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import torch


@contextmanager
def counted():
    """Gives the numbers of "waits" (the host waits for the device), "recordings" and "replays"."""
    counts, show = Counter(), warnings.showwarning

    class Graph(torch.cuda.CUDAGraph):
        def capture_end(self):
            counts["recordings"] += 1
            super().capture_end()

        def replay(self):
            counts["replays"] += 1
            super().replay()

    def note(message, *where):
        if "synchronizing CUDA operation" in str(message):
            counts["waits"] += 1
        else:
            show(message, *where)

    with patch.object(torch.cuda, "CUDAGraph", Graph), warnings.catch_warnings():
        warnings.filterwarnings("always", ".*synchronizing CUDA operation")
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        warnings.showwarning = note
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield counts
        finally:
            torch.cuda.set_sync_debug_mode("default")
