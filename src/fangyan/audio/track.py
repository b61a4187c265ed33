"""One file's audio track, decoded and laid on the file's own clock."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.choice import can_decode, list_tracks, rank_tracks
from fangyan.audio.convert import BLOCK_SECONDS, MAX_FLOAT_PEAK, Mixer, check_rate, to_float
from fangyan.audio.damage import BARE_FORMATS, INDEXED_FORMATS, Damage, format_name
from fangyan.audio.opening import Recording, open_recording
from fangyan.audio.truncation import states_duration
from fangyan.errors import AudioError

_JITTER = 0.1  # Seconds by which clocks and headers may disagree with the samples.
_LONGEST_GAP = 3600  # A longer jump is a new clock, not silence.
_MOST_GAP_HOURS = 48  # In one file.
_WARM_UP = 0.5  # Seconds that a decoder needs after a seek.
_MOST_RETRIES = 4096  # Errors in a row from the demuxer, each of which skips up to 64 kB.
_MOST_TRACKS = 32
_MOST_AUDITIONS = 8  # Tracks that are tried for sound,
_AUDITION_SECONDS = 600  # and for how long.
_FAINT = 0.002  # The swing of an input that has nothing plugged in: 60 dB below full scale.


@contextmanager
def open_track(
    source: str | Path | BinaryIO,
    *,
    track: int | None = None,
    rate: int | None = None,
    language: str = "auto",
    name: str = "",
) -> Iterator[Track]:
    """Open a recording. Any failure inside the block becomes an AudioError that names the file.

    Without a `track`, the first that holds sound is chosen, preferring `language` and then Chinese.
    `rate` is that of raw samples. The suffix of an open file's `name` says whether it holds those.
    """
    source = Path(source) if isinstance(source, str) else source
    subject = subject_of(source)
    try:
        with open_recording(source, name or str(getattr(source, "name", "")), rate) as recording:
            container = recording.open()
            if track is None:
                track = _choose(source, recording, rank_tracks(container, language))
            yield Track(recording, track, container)
    except AudioError as error:
        raise AudioError(f"Cannot read {subject}: {error}.") from None
    except av.FFmpegError as error:
        raise AudioError(f"Cannot read {subject}: the audio is corrupt ({error.strerror}).") from error
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise AudioError(f"Cannot read {subject}: {cause.lower()}.") from error


def subject_of(source: str | Path | BinaryIO) -> str:
    """What messages call a recording."""
    return str(source) if isinstance(source, str | Path) else "the recording"


def _choose(source: Path | BinaryIO, recording: Recording, ranked: tuple[int, ...]) -> int:
    if len(ranked) < 2 or recording.view() is None:
        return ranked[0] if ranked else 0
    if not isinstance(source, Path):
        return _first_sounding(recording, ranked)
    status = source.stat()
    return _first_sounding_in(source.absolute(), (status.st_mtime_ns, status.st_size), ranked)


@lru_cache(maxsize=1024)
def _first_sounding_in(path: Path, version: tuple[int, int], ranked: tuple[int, ...]) -> int:
    """The choice is kept, since a corpus may take thousands of clips from one file."""
    with open_recording(path, path.name, None) as recording:
        return _first_sounding(recording, ranked)


def _first_sounding(recording: Recording, ranked: tuple[int, ...]) -> int:
    """The first track that is more than faint, or else the loudest."""
    swings = dict.fromkeys(ranked[:_MOST_AUDITIONS], 0.0)
    for number in swings:
        with suppress(AudioError, av.FFmpegError):
            for _, samples in Track(recording, number).read(0, _AUDITION_SECONDS)[1]:
                swings[number] = max(swings[number], float(np.ptp(samples, axis=1).max()))
                if swings[number] > _FAINT:
                    return number
    return max(swings, key=swings.__getitem__)


class Track:
    """Decodes one audio stream of a recording, and notices what is missing from it."""

    def __init__(self, recording: Recording, number: int, container: InputContainer | None = None) -> None:
        self._recording, self.number = recording, number
        self._file = recording.view()
        self._attach(container or recording.open())
        self.channels = self._stream.cctx.channels
        self._origin = 0.0  # The timestamp of the recording's first moment.
        self._position = 0.0  # Seconds from the origin to the end of what has been decoded.
        self._filled = 0.0  # Seconds of gaps.

    def _attach(self, container: InputContainer) -> None:
        streams = container.streams.audio
        if not streams:
            raise AudioError(self._recording.explain("the file has no audio track"))
        if not 0 <= self.number < len(streams):
            raise AudioError(
                f"it has no track {self.number}, only {list_tracks(streams, range(len(streams)))}"
            )
        if not can_decode(streams[self.number]):
            raise AudioError(self._recording.explain("the audio is corrupt, or in an unknown encoding"))
        self.container, self._stream, self._format = container, streams[self.number], format_name(container)
        self._is_pcm = str(self._stream.name).startswith("pcm_")
        # Elsewhere, the packets of the other streams show whether a gap in this one is damage.
        if self._format in INDEXED_FORMATS:
            for other in container.streams:
                if other.index != self._stream.index:
                    other.discard = Discard.all
        self._damage = Damage(container, self._stream, self._file)
        self._has_sought = self._is_at_end = False

    def with_others(self) -> list[Track]:
        """Every track of the file that can be decoded, in order, this one among them."""
        numbers = sorted(rank_tracks(self.container, "auto"))
        if len(numbers) > _MOST_TRACKS:
            raise AudioError(
                f"it has {len(numbers)} audio tracks, and at most {_MOST_TRACKS} are read together"
            )
        if len(numbers) > 1 and self._file is None:
            raise AudioError("a pipe can be read for only one track; give it as a file")
        return [self if number == self.number else Track(self._recording, number) for number in numbers]

    @property
    def duration(self) -> float | None:
        """Seconds, as the header states or FFmpeg estimates."""
        if self._stream.duration and self._stream.time_base:
            late = float((self._stream.start_time or 0) * self._stream.time_base) - self._container_start
            return float(self._stream.duration * self._stream.time_base) + max(0.0, late)
        return self.container.duration / av.time_base if self.container.duration else None

    @property
    def _container_start(self) -> float:
        return (self.container.start_time or 0) / av.time_base

    @property
    def _seeks_exactly(self) -> bool:
        # In a compressed WAV, FFmpeg guesses the time from the byte rate.
        guessed = self._format == "wav" and not self._is_pcm
        return self._file is not None and not guessed

    def read(self, start: float, end: float) -> tuple[int, Iterator[tuple[int, np.ndarray]]]:
        """A whole second at or before `start`, and (rate, samples) pieces from there to just past `end`.

        On a whole second the samples of every rate coincide, so resampling keeps its phase.
        """
        frames = self._decode()
        first = next(frames, None)
        if first is None:
            return 0, iter(())
        late = (first.time or 0.0) - self._container_start
        time = late if _JITTER < late < _LONGEST_GAP else 0.0
        self._origin = (first.time or 0.0) - time
        if start > time + 4 * _WARM_UP and first.time is not None and self._seeks_exactly:
            boundary = time + first.samples / check_rate(first.sample_rate)
            frames = self._seek(start)
            first = next(frames)
            time = self._exact_time(first, boundary)
        second = math.floor(min(time, start))
        self._position = time
        lead = _silence(self.channels, second, min(time, end + _JITTER), check_rate(first.sample_rate))
        return second, chain(lead, self._lay_out(chain([first], frames), end))

    def check(self, end: float) -> str | None:
        """Raise if the reading met damage, or the file broke off before `end`. Gives any lesser doubt."""
        damage = self._damage
        damage.finish(
            self._position, from_start=not self._has_sought, to_end=self._is_at_end and self._position < end
        )
        if self._position < end:
            if self._recording.early_end:
                raise AudioError(f"{self._recording.early_end} after {self._position:.1f} s")
            stated = self.duration or 0.0
            if (
                self._position < stated - 2 * _JITTER
                and self._file
                and states_duration(self._file, self._format)
            ):
                raise AudioError(
                    f"the file is truncated or corrupt: it holds {self._position:.1f} s of {stated:.1f} s"
                )
        if damage.cause and not self._position and self._file is None:
            raise AudioError("no audio could be decoded from the pipe; most MP4s must be given as a file")
        if damage.cause and (damage.is_serious or not self._position):
            raise AudioError(f"the audio is corrupt ({damage.cause})")
        return (
            f"is damaged near {damage.doubt:.1f} s, and may lack some audio there" if damage.doubt else None
        )

    def _packets(self) -> Iterator[av.Packet[Any] | None]:
        """The track's packets, going on past errors of the demuxer, and then None to drain the decoder."""
        retries, cause = 0, None
        while retries < _MOST_RETRIES:
            try:
                for packet in self.container.demux():
                    if not packet.size:
                        continue
                    if retries:
                        self._damage.lose(self._position, math.inf, cause)
                    retries = 0
                    self._damage.see(packet, self._position)
                    if packet.stream_index == self._stream.index:
                        yield packet
                break
            except av.FFmpegError as error:
                retries, cause = retries + 1, error.strerror
        # Junk after the audio is an error to some demuxers, and `Damage` knows how much is ordinary.
        if retries and (self._format in INDEXED_FORMATS or self._file is None):
            self._damage.lose(self._position, math.inf, cause)
        self._is_at_end = True
        yield None

    def _decode(self) -> Iterator[av.AudioFrame]:
        for packet in self._packets():
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError as error:
                if packet is not None:
                    self._damage.undecodable(packet, self._position, error.strerror)
                continue
            if packet is not None:
                self._damage.decoded(packet, self._position, sum(f.samples / f.sample_rate for f in frames))
            yield from frames

    def _seek(self, start: float) -> Iterator[av.AudioFrame]:
        """Frames from somewhat before `start`. Some formats land late, and are asked again for earlier."""
        margin = 2 * _WARM_UP
        while margin < start and self._stream.time_base:
            target = int((self._origin + start - margin) / self._stream.time_base)
            try:
                self.container.seek(target, stream=self._stream)
            except av.FFmpegError, OverflowError:
                break
            self._has_sought, self._is_at_end = True, False
            frames = self._decode()
            # The first frame after a seek may carry the time of a packet that gave no samples.
            next(frames, None)
            frame = next(frames, None)
            self._damage = Damage(self.container, self._stream, self._file)
            if frame and frame.time is not None and frame.time - self._origin <= start - _WARM_UP:
                return chain([frame], frames)
            margin *= 4
        self.container.close()
        self._attach(self._recording.open())
        return self._decode()

    def _exact_time(self, frame: av.AudioFrame, boundary: float) -> float:
        """Matroska rounds times to a millisecond, but frames of one size lie on a grid through `boundary`."""
        time = (frame.time or 0.0) - self._origin
        off_grid = math.remainder(time - boundary, frame.samples / check_rate(frame.sample_rate))
        return time - off_grid if abs(off_grid) <= 1.5 * float(self._stream.time_base or 0) else time

    def _lay_out(self, frames: Iterator[av.AudioFrame], end: float) -> Iterator[tuple[int, np.ndarray]]:
        # FFmpeg makes up the timestamps of bare frames, wrongly once the rate changes.
        timed = self._format not in BARE_FORMATS
        rate = 0
        for frame in frames:
            if frame.sample_rate != rate:
                rate = check_rate(frame.sample_rate)
            gap = frame.time - self._origin - self._position if timed and frame.time is not None else 0.0
            if not -1 < gap < _LONGEST_GAP:
                self._origin += gap
            elif gap > _JITTER:
                self._damage.gap(self._position, gap)
                self._filled += gap
                if self._filled > _MOST_GAP_HOURS * 3600:
                    raise AudioError(f"the gaps in its audio add up to more than {_MOST_GAP_HOURS} hours")
                until = min(self._position + gap, end + _JITTER)
                yield from _silence(self.channels, self._position, until, rate)
                self._position += gap
            yield rate, self._samples(frame)
            self._position += frame.samples / rate
            if self._position > end + _JITTER:
                return

    def _samples(self, frame: av.AudioFrame) -> np.ndarray:
        raw = frame.to_ndarray()
        samples = to_float(raw if frame.format.is_planar else raw.reshape(frame.samples, -1).T)
        # A damaged frame can decode to any number at all, and must not cost the frames after it.
        if raw.dtype.kind == "f" and not self._is_pcm and not np.abs(samples).max() <= MAX_FLOAT_PEAK:
            self._damage.lose(self._position, frame.samples / frame.sample_rate, "samples are out of range")
            samples[:] = 0
        if len(samples) == self.channels:
            return samples
        # The layout changed in mid-stream, and callers count on a fixed number of rows.
        return Mixer(len(samples))(samples).repeat(self.channels, axis=0)


def _silence(channels: int, start: float, end: float, rate: int) -> Iterator[tuple[int, np.ndarray]]:
    """Zeros from `start` to `end` seconds. Most of a long gap comes at 16 kHz, and so is never resampled.

    That part begins and ends on whole seconds, where a resampler can stop and start without losing phase.
    """
    first = math.ceil(start) + 1
    last = first + (math.floor(end) - 1 - first) // BLOCK_SECONDS * BLOCK_SECONDS
    parts = [(first - start, rate), (last - first, SAMPLE_RATE), (end - last, rate)]
    for seconds, hertz in parts if last > first else [(end - start, rate)]:
        size = hertz * (BLOCK_SECONDS if hertz == SAMPLE_RATE else 1)
        for left in range(round(seconds * hertz), 0, -size):
            yield hertz, np.zeros((channels, min(left, size)), np.float32)
