"""What two sets of clips have in common, which would leak from training into a test."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from fangyan.corpus.clip import Clip

_ROUNDING = 0.005  # Seconds by which neighbouring clips may overlap.


def shared_speakers(first: Sequence[Clip], second: Sequence[Clip]) -> list[str]:
    speakers = {clip.speaker for clip in first}
    return sorted({clip.speaker for clip in second if clip.speaker and clip.speaker in speakers})


def shared_audio(first: Sequence[Clip], second: Sequence[Clip]) -> list[tuple[Clip, Clip]]:
    """Pairs (from `first`, from `second`), one for each clip of `second` that is also heard in `first`.

    Clips share audio if they overlap in time and channel, in one file or in byte-for-byte copies.
    """
    clips = [*first, *second]
    partner: dict[int, int] = {}
    for track in _tracks(clips):
        longest = None  # The clip of `first` that ends last, of those begun so far.
        waiting = []
        for index in track:
            if index >= len(first):
                if longest is not None and _reaches(clips[longest], clips[index]):
                    partner[index] = longest
                else:
                    waiting.append(index)
                continue
            partner |= {earlier: index for earlier in waiting if _reaches(clips[earlier], clips[index])}
            waiting.clear()
            if longest is None or _end(clips[index]) > _end(clips[longest]):
                longest = index
    return [(clips[partner[index]], clips[index]) for index in sorted(partner)]


def audio_links(clips: Sequence[Clip]) -> Iterator[tuple[int, int]]:
    """Enough pairs of positions to connect all the clips that share audio."""
    for longest, *rest in _tracks(clips):
        for index in rest:
            if _reaches(clips[longest], clips[index]):
                yield longest, index
            if _end(clips[index]) > _end(clips[longest]):
                longest = index


def _end(clip: Clip) -> float:
    return math.inf if clip.end is None else clip.end


def _reaches(earlier: Clip, later: Clip) -> bool:
    return _end(earlier) > (later.start or 0) + _ROUNDING


def _tracks(clips: Sequence[Clip]) -> Iterator[list[int]]:
    """The positions of the clips heard on each channel of each recording, by start time."""
    identity = _identities({clip.audio for clip in clips if clip.audio})
    recordings = defaultdict(list)
    for index, clip in enumerate(clips):
        if clip.audio:
            recordings[identity[clip.audio]].append(index)
    for members in recordings.values():
        members.sort(key=lambda index: clips[index].start or 0)
        for channel in {clips[index].channel for index in members}:
            yield [index for index in members if clips[index].channel in (channel, None)]


def _identities(files: set[Path]) -> dict[Path, Hashable]:
    """Equal values for equal content. Only files of the same size need to be read."""
    by_size = defaultdict(list)
    identity: dict[Path, Hashable] = {file: file for file in files}
    for file in files:
        with suppress(OSError):
            if size := file.stat().st_size:
                by_size[size].append(file)
    for file in (file for alike in by_size.values() if len(alike) > 1 for file in alike):
        with suppress(OSError), file.open("rb") as content:
            identity[file] = hashlib.file_digest(content, "sha256").digest()
    return identity
