"""Giving clips their own cores. Cores that share one clip wait for each other at every operation."""

import heapq
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

_MOST_LANES = 4  # Each holds a clip's activations.
_MOST_UNEVEN = 1.1  # Beyond this, idle lanes cost about what lanes gain.


def side_by_side[Job, Result](work: Callable[[Job], Result], costs: Mapping[Job, int]) -> dict[Job, Result]:
    """Do each job in inference mode, sharing the calling thread's cores among several at a time."""
    threads = torch.get_num_threads()
    lanes = max(count for count in range(1, _MOST_LANES + 1) if threads % count == 0)
    work, results = torch.inference_mode()(work), {}
    waiting = sorted(costs, key=costs.__getitem__, reverse=True)
    # The longest jobs take all the cores, until the rest divide evenly.
    while waiting and (lanes == 1 or not _is_even([costs[job] for job in waiting], lanes)):
        job = waiting.pop(0)
        results[job] = work(job)
    if waiting:
        results |= zip(waiting, _pool(lanes, threads).map(work, waiting), strict=True)
    return results


def _is_even(costs: Sequence[int], lanes: int) -> bool:
    loads = [0] * lanes
    for cost in costs:
        heapq.heapreplace(loads, loads[0] + cost)
    return max(loads) <= _MOST_UNEVEN * sum(loads) / lanes


@cache
def _pool(lanes: int, threads: int) -> ThreadPoolExecutor:
    """Each thread has its own count of PyTorch's threads, which starts as the last one set anywhere."""
    pool, all_started = ThreadPoolExecutor(lanes, "fangyan-lane"), threading.Barrier(lanes)

    def narrow(_: int) -> None:
        torch.get_num_threads()  # A thread's first call would undo the next line.
        torch.set_num_threads(threads // lanes)
        all_started.wait()

    list(pool.map(narrow, range(lanes)))
    torch.set_num_threads(threads)
    return pool


if hasattr(os, "register_at_fork"):
    # A forked child has none of a pool's threads, and would wait for them for ever.
    os.register_at_fork(after_in_child=_pool.cache_clear)
