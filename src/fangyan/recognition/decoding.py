"""From speech segments to tokens with any model, for files, streams and the server alike."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace

import torch
from torch import Tensor

from fangyan.audio import Samples
from fangyan.identification.ensemble import Ensemble, Listener
from fangyan.models.encoding import map_encoded
from fangyan.models.interface import Decoded, SpeechModel
from fangyan.options import Options
from fangyan.runtime.batching import length_batches


@torch.inference_mode()
def decode(
    model: SpeechModel,
    speech: Sequence[Samples],
    options: Options,
    ensemble: Ensemble | None = None,
    encoded: Sequence[Tensor] | None = None,
) -> list[Decoded]:
    """A result for each segment. One on which the decoder gets stuck is decoded again, with no repetition.

    An `ensemble` names the dialects in the model's place. A stream has `encoded` its segments already.
    """
    model.prepare(options)  # Once, before threads would each do so.
    listener = Listener(ensemble, None if encoded else model, speech, options) if ensemble else None

    def attempt(wanted: Iterable[int], options: Options, break_loops: bool) -> dict[int, Decoded]:
        def search(batch: Sequence[int], states: Sequence[Tensor]) -> list[Decoded]:
            # Only a model that would translate Cantonese needs to hear from an identifier.
            dialects = listener.dialects(batch) if listener and model.abilities.takes_prompt else ()
            return model.decode([speech[index] for index in batch], states, options, break_loops, dialects)

        frames = {index: model.input_frames(len(speech[index]), options) for index in wanted}
        watch = listener.watch if listener and not break_loops else nullcontext
        is_stepwise = (options.search or model.abilities.searches[0]) == "attention"
        if not encoded and (model.placement.pads or not is_stepwise):
            return dict(zip(frames, map_encoded(search, model, speech, options, frames, watch), strict=True))
        # On a CPU, segments are encoded singly and decoded together.
        results: dict[int, Decoded] = {}
        for batch in length_batches(frames, model.placement, decoding=is_stepwise):
            if encoded:
                states = [encoded[index] for index in batch]
            else:
                states = map_encoded(lambda _, states: states, model, speech, options, batch, watch)
            results |= zip(batch, search(batch, states), strict=True)
        return results

    everything = range(len(speech))
    results = attempt(everything, options, break_loops=False)
    if stuck := [index for index in everything if results[index].hypothesis.stuck]:
        results |= attempt(stuck, replace(options, full_window=True), break_loops=True)
    if listener is None:
        return [results[index] for index in everything]
    named = listener.probabilities(everything)
    return [replace(results[index], dialect_probabilities=named[index]) for index in everything]
