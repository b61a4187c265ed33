"""Settings that hold for the whole process, which the library therefore never changes by itself."""

import os

import torch


def tune_process() -> None:
    """Suit this process to speech recognition. Every command does so, and your program may.

    Call it once, before a model is loaded. It bounds the memory of PyTorch's kernel caches, lets the
    allocator reuse large blocks, and turns off cuDNN's attention.
    """
    # oneDNN and torch each keep the code for 1,024 shapes, and every clip length brings new ones. That would
    # take hours of audio, and 700 MB, to level off. Both read the setting when they are first used.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "96")
    # Once glibc has freed a block this large, it keeps smaller ones instead of faulting them in again.
    torch.empty(31 << 20, dtype=torch.uint8)
    # On an H100 PyTorch prefers cuDNN's attention, which is planned anew for each new length.
    torch.backends.cuda.enable_cudnn_sdp(False)
