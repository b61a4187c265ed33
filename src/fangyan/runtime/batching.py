"""The one batcher: which segments go through a network together, and what happens when a batch fails."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fangyan.errors import ModelError
from fangyan.runtime.lanes import side_by_side
from fangyan.runtime.placement import Placement, out_of_memory


def length_batches(
    frames: Mapping[int, int], placement: Placement, decoding: bool = False
) -> Iterator[list[int]]:
    """The keys of `frames`, in batches of like length that fit the placement's limits.

    Without padding only `decoding` gains from company, since its steps are bound by reading the weights.
    """
    most = placement.batch_clips if placement.pads or decoding else 1
    batch: list[int] = []
    for index in sorted(frames, key=frames.__getitem__):
        if batch and (len(batch) == most or (len(batch) + 1) * frames[index] > placement.batch_frames):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def map_batches[Input, Result](
    work: Callable[[Sequence[int], Sequence[Input]], Sequence[Result]],
    prepare: Callable[[int], Input],
    frames: Mapping[int, int],
    placement: Placement,
) -> list[Result]:
    """A result for each key of `frames`. `work` takes a batch's keys, and what `prepare` made of each."""
    if placement.precision == "int8":
        results = side_by_side(lambda index: work([index], [prepare(index)])[0], frames)
    else:
        results, batches = {}, length_batches(frames, placement)
        for batch, inputs in placement.feed((batch, list(map(prepare, batch))) for batch in batches):
            results |= zip(batch, work(batch, inputs), strict=True)
    return [results[index] for index in frames]


def padded_groups(sequences: Sequence[Tensor], placement: Placement) -> Iterator[tuple[Tensor, Tensor]]:
    """Padded batches and their lengths: one for all, or one for each where padding only costs."""
    for group in [sequences] if placement.pads else [[each] for each in sequences]:
        lengths = torch.tensor([len(each) for each in group], device=placement.device)
        yield pad_sequence(list(group), batch_first=True).to(placement.device, placement.dtype), lengths


def isolating_failures[Item, Result](
    work: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item]
) -> Sequence[Result | ModelError]:
    """Each item's result or its own error. One must not fail the others, and half may fit in memory."""
    try:
        return work(items) if items else []
    except (ModelError, torch.OutOfMemoryError) as error:
        if len(items) == 1:
            return [error if isinstance(error, ModelError) else out_of_memory()]
    half = len(items) // 2
    return [*isolating_failures(work, items[:half]), *isolating_failures(work, items[half:])]
