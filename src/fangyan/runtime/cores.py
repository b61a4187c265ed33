"""How many cores to use. PyTorch counts the host's, even in a container that is allowed a few."""

import os

import joblib
import torch


def usable_cores() -> int:
    """Within this process's affinity and its container's CPU quota."""
    return joblib.cpu_count()


def set_threads(threads: int | None) -> None:
    """Set PyTorch's thread count. None keeps within the usable cores, unless the environment names a count.

    Threads beyond a quota use it up early in each period, and then all of them stand still.
    """
    if threads is not None:
        torch.set_num_threads(threads)
    elif not os.environ.get("OMP_NUM_THREADS") and (cores := usable_cores()) < torch.get_num_threads():
        torch.set_num_threads(cores)
