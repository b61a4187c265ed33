"""How much detected speech gets words, a gap or neither."""

import argparse
import time
from pathlib import Path

import numpy as np

import fangyan
from fangyan.audio.activity import FRAME_SECONDS
from fangyan.audio.decode import read_samples
from fangyan.audio.speech import speech_probabilities

TOLERANCE = 0.2  # Seconds on each side of a word or a gap: the detector is slow to let go.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("recordings", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()

    recognizer = fangyan.load(arguments.model, device="cpu", threads=arguments.threads)
    totals, began = np.zeros(3), time.perf_counter()
    for path in arguments.recordings:
        transcript = recognizer.transcribe(path)
        speech = speech_probabilities(read_samples(path)) >= 0.5
        times = (np.flatnonzero(speech) + 0.5) * FRAME_SECONDS
        has_word = _within(times, [word for segment in transcript.segments for word in segment.words])
        neither = ~has_word & ~_within(times, transcript.gaps)
        gaps = sum(gap.end - gap.start for gap in transcript.gaps)
        totals += (seconds := [len(times) * FRAME_SECONDS, neither.sum() * FRAME_SECONDS, gaps])
        print(_line(path.name, *seconds), transcript.text, sep="\n")
    print(_line("In all", *totals), f"It took {time.perf_counter() - began:.1f} s.")


def _within(times: np.ndarray, spans) -> np.ndarray:
    edges = np.array([(span.start - TOLERANCE, span.end + TOLERANCE) for span in spans]).reshape(-1, 2)
    return ((times[:, None] >= edges[:, 0]) & (times[:, None] <= edges[:, 1])).any(axis=1)


def _line(name: str, speech: float, neither: float, gaps: float) -> str:
    return (
        f"{name}: {speech:.1f} s of speech; {neither:.1f} s ({neither / speech:.1%}) has neither words nor "
        f"a gap, and gaps last {gaps:.1f} s ({gaps / speech:.1%})."
    )


if __name__ == "__main__":
    main()
