"""What a corpus holds, and what in it would spoil training or a test."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, NamedTuple

from fangyan.corpus.clip import Clip
from fangyan.corpus.overlap import shared_audio, shared_speakers
from fangyan.errors import AudioError
from fangyan.text.normalise import tokenise

# Speech runs at about 3 to 7 syllables a second. These bounds leave room for haste and for pauses.
_FASTEST, _SLOWEST, _SILENT_SECONDS = 12.0, 0.5, 5.0
_LENGTH_TOLERANCE = 0.5  # Seconds.


@dataclass(frozen=True, slots=True)
class DialectSummary:
    set: str
    dialect: str | None
    clips: int
    hours: float  # Of audio that could be read.
    speakers: int
    without_speaker: int
    without_text: int


@dataclass(frozen=True, slots=True)
class Problem:
    kind: str
    set: str
    subject: str  # A clip's key, or a speaker.
    detail: str


@dataclass(frozen=True, slots=True)
class Report:
    dialects: list[DialectSummary]
    problems: list[Problem]


class _Sound(NamedTuple):
    seconds: float = 0.0
    digest: bytes | None = None  # Of the samples, unless they are all zero.
    error: str | None = None


def check_sets(
    sets: Mapping[str, Sequence[Clip]],
    on_clip: Callable[[], object] = lambda: None,
    *,
    track: int | Literal["all"] | None = None,
    rate: int | None = None,
) -> Report:
    """Decode every clip of every named set, and compare the sets with each other."""
    report = Report([], [])
    sounds: dict[str, dict[str, _Sound]] = defaultdict(dict)
    for name, clips in sets.items():
        for clip in clips:
            sound = sounds[name][clip.key] = _listen(clip, track, rate)
            report.problems.extend(Problem(kind, name, clip.key, why) for kind, why in _faults(clip, sound))
            on_clip()
        report.dialects.extend(_summaries(name, clips, sounds[name]))
    for first, second in combinations(sets, 2):
        for speaker in shared_speakers(sets[first], sets[second]):
            report.problems.append(Problem("shared speaker", second, speaker, f"also speaks in {first}"))
        # Equal samples also reveal a clip that was cut out, or saved in another lossless format.
        heard = {sound.digest: key for key, sound in sounds[first].items() if sound.digest}
        twins = {key: heard[sound.digest] for key, sound in sounds[second].items() if sound.digest in heard}
        twins |= {clip.key: twin.key for twin, clip in shared_audio(sets[first], sets[second])}
        for key, twin_key in twins.items():
            report.problems.append(Problem("shared audio", second, key, f"heard in {first} as {twin_key}"))
    return report


def _listen(clip: Clip, track: int | Literal["all"] | None, rate: int | None) -> _Sound:
    from fangyan.audio import SAMPLE_RATE
    from fangyan.audio.decode import read_blocks

    if clip.audio is None:
        return _Sound(error="no audio file is named")
    samples, audible, digest = 0, False, hashlib.sha256()
    try:
        for block in read_blocks(
            clip.audio, start=clip.start, end=clip.end, channel=clip.channel, track=track, rate=rate
        ):
            samples += block.shape[1]
            if block.any():  # Zeros are only counted, as a file's gaps may hold hours of them.
                audible = True
                digest.update(block[block != 0].tobytes())
    except AudioError as error:
        return _Sound(error=f"{clip.audio}: {error}")
    if not samples:
        return _Sound(error=f"{clip.audio}: no samples")
    digest.update(samples.to_bytes(8))
    return _Sound(samples / SAMPLE_RATE, digest.digest() if audible else None)


def _faults(clip: Clip, sound: _Sound) -> Iterator[tuple[str, str]]:
    if sound.error:
        yield "unreadable audio", sound.error
        return
    if sound.digest is None:
        yield "silent audio", "every sample is zero"
    stated = clip.stated_seconds
    if stated is not None and abs(stated - sound.seconds) > _LENGTH_TOLERANCE:
        yield "wrong duration", f"{stated:.2f} s stated, {sound.seconds:.2f} s of audio"
    if clip.text is not None:
        units = len(tokenise([clip.text])[0])
        too_few = units < _SLOWEST * (sound.seconds - _SILENT_SECONDS)
        if not units or too_few or units > _FASTEST * sound.seconds + 1:
            yield "implausible text length", f"{units} characters or words in {sound.seconds:.2f} s"


def _summaries(name: str, clips: Sequence[Clip], sounds: Mapping[str, _Sound]) -> Iterator[DialectSummary]:
    by_dialect = defaultdict(list)
    for clip in clips:
        by_dialect[clip.dialect].append(clip)
    for dialect in sorted(by_dialect, key=lambda label: (label is None, label)):
        members = by_dialect[dialect]
        yield DialectSummary(
            name,
            dialect,
            clips=len(members),
            hours=sum(sounds[clip.key].seconds for clip in members) / 3600,
            speakers=len({clip.speaker for clip in members if clip.speaker}),
            without_speaker=sum(clip.speaker is None for clip in members),
            without_text=sum(clip.text is None for clip in members),
        )
