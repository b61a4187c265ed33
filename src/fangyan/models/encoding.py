"""Running any model's encoder over many speech segments."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext

from torch import Tensor

from fangyan.audio import Samples
from fangyan.models.interface import SpeechModel
from fangyan.options import Options
from fangyan.runtime.batching import map_batches

# Entered around each encoder pass, with the indices of the segments that it takes.
Watch = Callable[[Sequence[int]], AbstractContextManager[object]]


def map_encoded[Result](
    work: Callable[[Sequence[int], Sequence[Tensor]], Sequence[Result]],
    model: SpeechModel,
    speech: Sequence[Samples],
    options: Options,
    only: Iterable[int] | None = None,
    watch: Watch = nullcontext,
) -> list[Result]:
    """A result for each segment, or `only` some. `work` takes a batch's indices and encoder output."""

    def run(batch: Sequence[int], features: Sequence[Tensor]) -> Sequence[Result]:
        states: Sequence[Tensor] = ()  # A watcher may stop the encoder once it has heard enough.
        with watch(batch):
            states = model.encode(features)
        return work(batch, states)

    chosen = range(len(speech)) if only is None else only
    frames = {index: model.input_frames(len(speech[index]), options) for index in chosen}
    return map_batches(
        run, lambda index: model.features(speech[index], options.full_window), frames, model.placement
    )
