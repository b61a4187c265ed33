"""One file's audio track, decoded and laid on the file's own clock."""

import math
import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard

from fangyan.audio.convert import Mixer, check_rate, to_float
from fangyan.audio.truncation import is_cut_short, states_duration
from fangyan.errors import AudioError

_JITTER = 0.1  # Seconds by which clocks and headers may disagree with the samples.
_LONGEST_GAP = 3600  # A longer jump is a new clock, not silence.
_WARM_UP = 0.5  # Seconds that a decoder needs after a seek.
_UNTIMED = ("mp3", "aac", "wav")  # FFmpeg makes up their timestamps, wrongly once the rate changes.


@contextmanager
def open_track(source: str | Path | BinaryIO) -> Iterator["Track"]:
    """Open a recording. Any failure inside the block becomes an AudioError that names the file."""
    source = Path(source) if isinstance(source, str) else source
    name = source if isinstance(source, Path) else "the recording"
    try:
        with _opened(source) as file:
            track = Track(file)
            try:
                yield track
            finally:
                track.container.close()
    except AudioError as error:
        raise AudioError(f"Cannot read {name}: {error}.") from None
    except av.FFmpegError as error:
        raise AudioError(f"Cannot read {name}: the audio is corrupt ({error.strerror}).") from error
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise AudioError(f"Cannot read {name}: {cause.lower()}.") from error


def _opened(source: Path | BinaryIO) -> AbstractContextManager[BinaryIO]:
    """A file that is open already must be seekable, and is left open."""
    if isinstance(source, Path):
        status = source.stat()
        is_empty = stat.S_ISREG(status.st_mode) and not status.st_size
    else:
        is_empty = not source.seek(0, os.SEEK_END)
    if is_empty:
        raise AudioError("the file is empty")
    return source.absolute().open("rb") if isinstance(source, Path) else nullcontext(source)


class Track:
    """Decodes the main audio stream of an open file, and notices what is missing from it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._cut_short = file.seekable() and is_cut_short(file)
        self._open()
        self.channels = self._stream.cctx.channels
        self._origin = 0.0  # The timestamp of the recording's first moment.
        self._position = 0.0  # Seconds from the origin to the end of what has been decoded.
        self._undecodable = 0.0  # Seconds.
        self._failure: str | None = None

    def _open(self) -> None:
        # FFmpeg gets an open file and no protocols, so neither a name nor a playlist leads elsewhere.
        options = {"protocol_whitelist": "none"}
        if self._file.seekable():
            self._file.seek(0)
            head = self._file.read(24)
            self._file.seek(0)
            # Looking for surround sound posing as PCM takes most of the opening time. It is never mono.
            if head[8:16] == b"WAVEfmt " and head[20:] == b"\1\0\1\0":
                options["max_probe_packets"] = "1"
        try:
            self.container: InputContainer = av.open(self._file, "r", container_options=options)
        except (av.FFmpegError, OSError) as error:
            cause = "truncated" if self._cut_short else "corrupt, or is not audio or video"
            raise AudioError(f"the file is {cause}") from error
        stream = self.container.streams.best("audio")
        if not isinstance(stream, av.AudioStream) or stream.cctx is None or not stream.cctx.channels:
            self.container.close()
            if self.container.streams.audio:
                raise AudioError("the audio is corrupt, or in an unknown encoding")
            raise AudioError("the file is truncated" if self._cut_short else "the file has no audio track")
        self._stream = stream
        for other in self.container.streams:
            if other.index != stream.index:
                other.discard = Discard.all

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
        guessed = self.container.format.name == "wav" and not str(self._stream.name).startswith("pcm_")
        return self._file.seekable() and not guessed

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
        lead = self._silence(time - second, check_rate(first.sample_rate))
        return second, chain(lead, self._lay_out(chain([first], frames), end))

    def check(self, end: float) -> None:
        """Raise if the reading met damage, or the file broke off before `end`."""
        if self._position < end:
            if self._cut_short:
                raise AudioError(f"the file is truncated after {self._position:.1f} s")
            stated = self.duration or 0.0
            short = self._position < stated - 2 * _JITTER and self._file.seekable()
            if short and states_duration(self._file, self.container.format.name):
                raise AudioError(
                    f"the file is truncated or corrupt: it holds {self._position:.1f} s of {stated:.1f} s"
                )
        if self._failure and not self._position and not self._file.seekable():
            raise AudioError("no audio could be decoded from the pipe; most MP4s must be given as a file")
        # One bad packet is usually a tag, or the ragged start of a broadcast.
        if self._failure and (self._undecodable > 2 * _JITTER or not self._position):
            raise AudioError(f"the audio is corrupt ({self._failure})")

    def _decode(self) -> Iterator[av.AudioFrame]:
        try:
            for packet in self.container.demux(self._stream):
                try:
                    yield from self._stream.decode(packet)
                except av.FFmpegError as error:
                    seconds = float((packet.duration or 0) * (self._stream.time_base or 0))
                    self._note_damage(seconds or _JITTER / 4, error.strerror)
        except av.FFmpegError as error:
            self._note_damage(math.inf, error.strerror)

    def _note_damage(self, seconds: float, cause: str | None) -> None:
        self._undecodable += seconds
        self._failure = self._failure or f"near {self._position:.1f} s: {cause}"

    def _seek(self, start: float) -> Iterator[av.AudioFrame]:
        """Frames from somewhat before `start`. Some formats land late, and are asked again for earlier."""
        margin = 2 * _WARM_UP
        while margin < start and self._stream.time_base:
            target = int((self._origin + start - margin) / self._stream.time_base)
            try:
                self.container.seek(target, stream=self._stream)
            except (av.FFmpegError, OverflowError):
                break
            frames = self._decode()
            # The first frame after a seek may carry the time of a packet that gave no samples.
            next(frames, None)
            frame = next(frames, None)
            self._undecodable, self._failure = 0.0, None
            if frame and frame.time is not None and frame.time - self._origin <= start - _WARM_UP:
                return chain([frame], frames)
            margin *= 4
        self.container.close()
        self._open()
        return self._decode()

    def _exact_time(self, frame: av.AudioFrame, boundary: float) -> float:
        """Matroska rounds times to a millisecond, but frames of one size lie on a grid through `boundary`."""
        time = (frame.time or 0.0) - self._origin
        off_grid = math.remainder(time - boundary, frame.samples / check_rate(frame.sample_rate))
        return time - off_grid if abs(off_grid) <= 1.5 * float(self._stream.time_base or 0) else time

    def _lay_out(self, frames: Iterator[av.AudioFrame], end: float) -> Iterator[tuple[int, np.ndarray]]:
        timed = self.container.format.name not in _UNTIMED
        rate = 0
        for frame in frames:
            if frame.sample_rate != rate:
                rate = check_rate(frame.sample_rate)
            gap = frame.time - self._origin - self._position if timed and frame.time is not None else 0.0
            if not -1 < gap < _LONGEST_GAP:
                self._origin += gap
            elif gap > _JITTER:
                if self.container.format.name == "flac":
                    self._note_damage(math.inf, "frames are missing")
                yield from self._silence(gap, rate)
                self._position += gap
            yield rate, self._samples(frame)
            self._position += frame.samples / rate
            if self._position > end + _JITTER:
                return

    def _silence(self, seconds: float, rate: int) -> Iterator[tuple[int, np.ndarray]]:
        for left in range(round(seconds * rate), 0, -rate):
            yield rate, np.zeros((self.channels, min(left, rate)), np.float32)

    def _samples(self, frame: av.AudioFrame) -> np.ndarray:
        raw = frame.to_ndarray()
        samples = to_float(raw if frame.format.is_planar else raw.reshape(frame.samples, -1).T)
        if len(samples) == self.channels:
            return samples
        # The layout changed in mid-stream, and callers count on a fixed number of rows.
        return Mixer(len(samples))(samples).repeat(self.channels, axis=0)
