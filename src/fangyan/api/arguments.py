"""From the audio that a Python caller passes to its transcripts."""

import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from fangyan.audio.decode import array_blocks
from fangyan.corpus.clip import Clip
from fangyan.corpus.inputs import collect_clips
from fangyan.errors import AudioError, ModelError, UsageError
from fangyan.options import Options
from fangyan.output.transcript import Transcript
from fangyan.recognition.pipeline import Pipeline
from fangyan.recognition.reading import clip_blocks

Audio = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO | np.ndarray
Recordings = Iterable[Audio] | Audio
Source = tuple[Clip, Iterable[np.ndarray]]


def run_one(pipeline: Pipeline, audio: Audio, sample_rate: int | None, options: Options) -> Transcript:
    options = pipeline.check(options)
    builder, segmenter = pipeline.begin(*_one_source(audio, sample_rate, options), options)
    *_, (_, transcript) = pipeline.events([(builder, segmenter)], options)
    if segmenter.error or builder.error:
        raise AudioError(segmenter.error) if segmenter.error else ModelError(builder.error)
    assert isinstance(transcript, Transcript)
    return transcript


def run_many(
    pipeline: Pipeline, inputs: Recordings, sample_rate: int | None, options: Options
) -> Iterator[Transcript]:
    options = pipeline.check(options)
    begun = (pipeline.begin(*source, options) for source in _many_sources(inputs, sample_rate, options))
    return (result for _, result in pipeline.events(begun, options) if isinstance(result, Transcript))


def _one_source(audio: Audio, sample_rate: int | None, options: Options) -> Source:
    if isinstance(audio, str | os.PathLike):
        clip = Clip(Path(audio).stem, Path(audio))
        return clip, clip_blocks(clip, options)
    if _is_file(audio):
        if isinstance(audio, io.TextIOBase) or getattr(audio, "closed", False):
            raise UsageError("The file must be open for reading in binary mode, as open(path, 'rb') gives.")
        name = getattr(audio, "name", None)
        clip = Clip(Path(name).stem if isinstance(name, str) else "audio")
        return clip, _file_blocks(clip, audio, replace(options, rate=options.rate or sample_rate))
    if sample_rate is None:
        raise UsageError(
            "Give a path, a file's bytes, an open file, or an array of samples with its sample_rate. "
            "For several of them, use transcribe_many or identify_many."
        )
    return Clip("array"), array_blocks(
        cast(np.ndarray, audio), sample_rate, split=options.channels == "split"
    )


def _many_sources(inputs: Recordings, sample_rate: int | None, options: Options) -> Iterator[Source]:
    """Wrong arguments are refused at once. Audio that has no path takes its position as its key."""
    items: list[Any] = [inputs] if _is_single(inputs) else list(cast(Iterable[Audio], inputs))
    parts: list[Iterable[Source]] = []
    for are_paths, run in groupby(enumerate(items), lambda pair: _is_path(pair[1])):
        if are_paths:
            clips = collect_clips([path for _, path in run])
            parts.append((clip, clip_blocks(clip, options)) for clip in clips)
            continue
        for position, audio in run:
            if sample_rate is None and not _is_file(audio):
                raise UsageError(
                    f"Input {position} ({type(audio).__name__}) is not a path, a file's bytes or an open "
                    "file. For arrays of samples, pass their sample_rate."
                )
            _, blocks = _one_source(audio, sample_rate, options)
            parts.append([(Clip(str(position)), blocks)])
    return chain.from_iterable(parts)


def _is_path(audio: object) -> bool:
    return isinstance(audio, str | os.PathLike)


def _is_file(audio: object) -> bool:
    return isinstance(audio, bytes | bytearray | memoryview) or hasattr(audio, "read")


def _is_single(inputs: object) -> bool:
    """An array of numbers is one recording, whose rows are channels and not further recordings."""
    is_samples = isinstance(inputs, np.ndarray) and inputs.dtype.kind in "fiu"
    return is_samples or _is_path(inputs) or _is_file(inputs) or not isinstance(inputs, Iterable)


def _file_blocks(clip: Clip, file: Any, options: Options) -> Iterator[np.ndarray]:
    if not hasattr(file, "read"):
        file = io.BytesIO(file)
    elif not (hasattr(file, "seekable") and file.seekable()):  # Such as a pipe, or the body of a response.
        file = io.BytesIO(file.read())
    yield from clip_blocks(clip, options, file)
