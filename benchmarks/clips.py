"""The audio that every side is given."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.wav import RATE, write_wav
from fangyan.audio.decode import read_samples
from fangyan.audio.speech import SpeechSegmenter
from fangyan.corpus.clip import Clip
from fangyan.corpus.manifest import read_manifest

MAX_SECONDS = 30  # Longer clips are left out: the peers would cut them in ways of their own.

Recording = tuple[Clip, np.ndarray]


def choose_clips(manifest: Path, dialects: list[str] | None, count: int | None) -> list[Recording]:
    clips = [clip for clip in read_manifest(manifest) if not dialects or clip.dialect in dialects]
    read = (
        (clip, read_samples(clip.audio, start=clip.start, end=clip.end, channel=clip.channel))
        for clip in clips
    )
    short = [(clip, samples) for clip, samples in read if len(samples) <= MAX_SECONDS * RATE]
    count = len(short) if count is None else min(count, len(short))
    return [short[index * len(short) // count] for index in range(count)]


def write_clips(recordings: list[Recording], folder: Path, cut_silence: bool) -> list[Clip]:
    written: list[Clip] = []
    for clip, samples in recordings:
        for piece in _speech(samples) if cut_silence else [samples]:
            path = folder / f"{len(written)}.wav"
            write_wav(path, piece)
            written.append(replace(clip, audio=path, duration=len(piece) / RATE))
    return written


def _speech(samples: np.ndarray) -> Iterator[np.ndarray]:
    """Cut until nothing more goes: fangyan's detection then takes its time but saves it no work."""
    segmenter = SpeechSegmenter(MAX_SECONDS)
    for span in segmenter.push(samples) + segmenter.finish():
        yield from [samples] if len(span.samples) == len(samples) else _speech(span.samples)
