"""faster-whisper in int8: Chinese, beam 5, no timestamps, and otherwise its defaults."""

from bisect import bisect
from itertools import accumulate, pairwise

import numpy as np
from faster_whisper import BatchedInferencePipeline, WhisperModel

from benchmarks.sides import PEER_BATCH, Runner, in_batches
from benchmarks.wav import RATE, read_wav

OPTIONS = {"language": "zh", "beam_size": 5, "without_timestamps": True}


def load(folder, threads, *, batched=False):
    model = WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=threads)
    if not batched:
        return Runner(
            lambda path: "".join(part.text for part in model.transcribe(read_wav(path), **OPTIONS)[0])
        )
    pipeline = BatchedInferencePipeline(model)

    def batch(paths):
        # It batches only within one recording, so the clips are joined and their bounds given.
        clips = [read_wav(path) for path in paths]
        bounds = [count / RATE for count in accumulate(map(len, clips), initial=0)]
        parts, _ = pipeline.transcribe(
            np.concatenate(clips),
            clip_timestamps=[{"start": start, "end": end} for start, end in pairwise(bounds)],
            batch_size=PEER_BATCH,
            **OPTIONS,
        )
        texts = [""] * len(paths)
        for part in parts:
            # A part's start is rounded to the millisecond.
            texts[bisect(bounds[:-1], part.start + 0.001) - 1] += part.text
        return texts

    return Runner(lambda path: batch([path])[0], in_batches(batch))
