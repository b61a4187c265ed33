"""Keeping an accelerator fed: the processor prepares the next piece of work while this one runs."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def one_ahead[Item](items: Iterable[Item]) -> Iterator[Item]:
    """The same items, each made in another thread while the one before it is in use."""
    boxed = ([item] for item in items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, boxed, None)
        while box := coming.result():
            coming = pool.submit(next, boxed, None)
            yield box[0]
