"""Character starts against marked ones, for sentences alone and joined into one recording."""

import argparse
from pathlib import Path

import numpy as np

import fangyan
from benchmarks.wav import RATE
from fangyan.audio.decode import read_samples
from fangyan.corpus.manifest import read_manifest
from fangyan.scoring.alignment import align


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--manifest", type=Path, required=True, help="Its rows hold `words` with times.")
    arguments = parser.parse_args()

    recognizer = fangyan.load(arguments.model, device="cpu")
    sentences = [
        (read_samples(clip.audio), clip.extra["words"]) for clip in read_manifest(arguments.manifest)
    ]
    offsets = np.cumsum([0, *(len(samples) / RATE for samples, _ in sentences)])
    marks = [
        word | {"start": word["start"] + offset, "end": word["end"] + offset}
        for (_, words), offset in zip(sentences, offsets, strict=False)
        for word in words
    ]
    joined = np.concatenate([samples for samples, _ in sentences]), marks
    for name, recordings in ("alone", sentences), ("joined", [joined]):
        errors, depths = [], []
        for samples, marked in recordings:
            words = [word for each in recognizer.transcribe(samples, RATE).segments for word in each.words]
            errors += _errors(words, marked)
            # How far a start lies from the nearest marked sound.
            depths += [
                min(max(m["start"] - word.start, word.start - m["end"], 0) for m in marked) for word in words
            ]
        count, sizes = sum(len(marked) for _, marked in recordings), np.abs(errors)
        print(
            f"{name}: {(sizes <= 0.1).sum()} of {count} starts are within 0.1 s, and "
            f"{count - len(errors)} characters were not written. "
            f"The mean error is {sizes.mean():.3f} s and the largest {sizes.max():.3f} s. "
            f"The deepest start in a pause lies {max(depths):.3f} s into it."
        )


def _errors(words, marked) -> list[float]:
    """A character that is written as another still has its time judged."""
    ours, theirs, errors = iter(words), iter(marked), []
    for step in align([each["text"] for each in marked], [word.text[0] for word in words]):
        word, mark = step.hypothesis and next(ours), step.reference and next(theirs)
        if word and mark:
            errors.append(word.start - mark["start"])
    return errors


if __name__ == "__main__":
    main()
