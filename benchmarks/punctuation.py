"""Punctuation: F1 on punctuated text, and how many sentence ends get a mark in real clips that are joined."""

import argparse
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched, chain
from pathlib import Path

import numpy as np

import fangyan
from benchmarks.clips import choose_clips
from benchmarks.wav import RATE
from fangyan.audio.pauses import pause_frames
from fangyan.finishing.punctuation import Punctuator, load_punctuator
from fangyan.finishing.punctuation.tokens import STOP, tokenise, written_mark
from fangyan.results import Segment
from fangyan.text.join import join_text
from recipes.punctuation.f1 import f1
from recipes.punctuation.sources import divide, read_dialogues

_FRAME_SECONDS = 0.02


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--punctuation", type=Path, help="A model's file or folder. Default: the packaged one."
    )
    parser.add_argument(
        "--text", type=Path, nargs="+", default=[], help="Files with a sentence on each line."
    )
    parser.add_argument("--held-out", type=Path, nargs="+", default=[], help="The recipe's dialogue files.")
    parser.add_argument("--joined", type=int, nargs="+", default=[1, 5], help="Lines in a segment.")
    parser.add_argument("--manifest", type=Path, help="Clips of one sentence each.")
    parser.add_argument("--dialects", nargs="+", default=["mandarin"])
    parser.add_argument("--clips", type=int, default=40)
    parser.add_argument("--pauses", type=float, nargs="+", default=[0.3, 0.6], help="Seconds between clips.")
    parser.add_argument("--model", default="whisper-small")
    arguments = parser.parse_args()

    began = time.process_time()
    punctuator = load_punctuator(arguments.punctuation)
    print(f"Loading took {time.process_time() - began:.3f} s of CPU.")
    texts = {path.stem: path.read_text("utf-8").splitlines() for path in arguments.text}
    for path in arguments.held_out:
        texts[path.stem] = list(chain.from_iterable(divide(read_dialogues(path))["test"]))
    for name, lines in texts.items():
        for count in arguments.joined:
            print(f"{name}, {count} to a segment: {score_text(punctuator, lines, count)}", flush=True)
    if arguments.manifest:
        recognizer = fangyan.load(arguments.model, device="cpu")
        clips = [
            samples for _, samples in choose_clips(arguments.manifest, arguments.dialects, arguments.clips)
        ]
        for pause in arguments.pauses:
            samples, ends = join_clips(clips, pause)
            began = time.process_time()
            segments = recognizer.transcribe(samples, RATE).segments
            print(f"Pauses of {pause} s: recognition took {time.process_time() - began:.1f} s of CPU.")
            print(score_speech(punctuator, segments, ends), flush=True)


def score_text(punctuator: Punctuator, lines: list[str], count: int) -> str:
    """All signs are taken out, and each group of lines is given as a segment without times."""
    references, hypotheses, inner, seconds = [], [], [], 0.0
    for group in batched(filter(lambda text: text.tokens, map(tokenise, lines)), count, strict=False):
        tokens = [token for text in group for token in text.tokens]
        began = time.process_time()
        written = punctuator.punctuate(join_text(tokens))
        seconds += time.process_time() - began
        references += [written_mark(signs) for text in group for signs in text.after]
        hypotheses += _marks(written)
        inner += [True] * (len(tokens) - 1) + [False]
    reference, hypothesis = np.array(references), np.array(hypotheses)
    (by_mark, by_place), inside = f1(reference, hypothesis), f1(reference[inner], hypothesis[inner])
    return (
        f"F1 {by_mark:.1f} by mark and {by_place:.1f} by place; without each segment's last mark, "
        f"{inside[0]:.1f} and {inside[1]:.1f}. {np.count_nonzero(reference)} marks, {len(reference)} tokens, "
        f"{len(reference) / seconds:.0f} a second."
    )


def join_clips(clips: list[np.ndarray], pause: float) -> tuple[np.ndarray, np.ndarray]:
    """The clips without the quiet at their ends, a `pause` apart, and the time at which each clip ends."""
    pieces, frame = [], round(_FRAME_SECONDS * RATE)
    for samples in clips:
        loud = np.flatnonzero(~pause_frames(samples, _FRAME_SECONDS))
        pieces.append(np.pad(samples[loud[0] * frame : (loud[-1] + 1) * frame], (0, round(pause * RATE))))
    return np.concatenate(pieces), np.cumsum([len(piece) / RATE for piece in pieces]) - pause


def score_speech(punctuator: Punctuator, segments: Sequence[Segment], ends: np.ndarray) -> str:
    """The recogniser's own marks are taken out. A clip ends with the last word that starts in it."""
    bare = [replace(each, text=join_text(word.text for word in each.words)) for each in segments]
    clips = np.searchsorted(ends, [word.start for each in bare for word in each.words])
    is_end = np.append(np.diff(clips) > 0, True)
    lines = [f"{len(bare)} segments; {is_end.sum()} of {len(ends)} clips have words."]
    for name, given in ("With pauses", bare), ("Text alone", [replace(each, words=()) for each in bare]):
        began = time.process_time()
        marks = np.array([mark for each in punctuator(given) for mark in _marks(each.text)])
        lines.append(
            f"{name}: {np.count_nonzero(marks[is_end])} ends have a mark, "
            f"and {np.sum(marks[is_end] >= STOP)} a sentence's. "
            f"{np.count_nonzero(marks[~is_end])} of the other {np.sum(~is_end)} words have a mark. "
            f"It took {time.process_time() - began:.3f} s of CPU."
        )
    return "\n".join(lines)


def _marks(text: str) -> list[int]:
    return [written_mark(signs) for signs in tokenise(text).after]


if __name__ == "__main__":
    main()
