"""Whether the installed PyTorch can run on this machine's GPU."""

import re

import torch


def cuda_obstacle() -> str | None:
    """Why CUDA cannot be used, or None if it can. Asking takes no memory on the GPU."""
    if not torch.cuda.is_available():
        return "PyTorch sees no CUDA device. Use the CPU, or install a CUDA build of PyTorch."
    # A build for AMD's cards names its targets otherwise, and is taken at its word.
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    card = torch.cuda.get_device_capability()
    # Machine code runs on later cards of its own generation. PTX is compiled for any later card.
    if not targets or any(
        (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0])
        for kind, major, minor in targets
    ):
        return None
    return (
        f"This build of PyTorch has no kernels for the {torch.cuda.get_device_name()}, whose compute "
        f"capability is {card[0]}.{card[1]}. Install a build for another version of CUDA to use it."
    )
