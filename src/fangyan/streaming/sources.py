"""Live audio for the command line: a file, standard input or a microphone, as pieces for a stream."""

import os
import queue
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

import numpy as np

from fangyan.audio import SAMPLE_RATE
from fangyan.errors import AudioError, UsageError
from fangyan.options import Options
from fangyan.recognition.reading import source_blocks

_PIECES_A_SECOND = 25
_READ_BYTES = 4096
_MOST_BYTES = 64 * _READ_BYTES  # In one gathered piece.
_MOST_PIECES = 60 * _PIECES_A_SECOND  # Read ahead: a minute from a microphone, or 6 MB from a pipe.


def file_pieces(
    path: Path, realtime: bool, partials: bool = True, options: Options | None = None
) -> Iterator[np.ndarray]:
    """Where no `partials` are wanted, or all is silent, large pieces give the same results sooner."""
    began, seconds = time.monotonic(), 0.0
    for block in source_blocks(path, options or Options()):
        size = SAMPLE_RATE // _PIECES_A_SECOND if realtime or (partials and block.any()) else block.shape[1]
        for piece in np.split(block[0], range(size, block.shape[1], size)):
            seconds += len(piece) / SAMPLE_RATE
            if realtime:
                time.sleep(max(0.0, began + seconds - time.monotonic()))
            yield piece


def standard_input() -> Iterator[bytes]:
    # Unbuffered: a read returns what has arrived, and holds no lock that would hang the exit.
    while data := os.read(sys.stdin.fileno(), _READ_BYTES):
        yield data


class Microphone:
    """The system's default input, as 16-bit samples at `rate` or else at its own."""

    def __init__(self, rate: int | None) -> None:
        self._library = _sounddevice()
        try:
            self._input = self._library.RawInputStream(rate, channels=1, dtype="int16")
        except self._library.PortAudioError as error:
            raise AudioError(f"Cannot open a microphone: {error}. Name a file, or - for a pipe.") from error
        self.rate = round(self._input.samplerate)

    def __iter__(self) -> Iterator[bytes]:
        try:
            with self._input:
                while True:
                    data, overflowed = self._input.read(self.rate // _PIECES_A_SECOND)
                    if overflowed:
                        print("fangyan: the microphone dropped samples.", file=sys.stderr)
                    yield bytes(data)
        except self._library.PortAudioError as error:
            raise AudioError(f"The microphone failed: {error}.") from error


def _sounddevice() -> ModuleType:
    try:
        import sounddevice
    except (ImportError, OSError) as error:
        raise UsageError(
            f"A microphone needs sounddevice and, on Linux, libportaudio2 ({error}). "
            "In fangyan's folder: pip install '.[microphone]'\n"
            "Or name a file, or - for raw samples on standard input."
        ) from error
    return sounddevice


def gathered(source: Iterable[bytes], stop: threading.Event) -> Iterator[bytes]:
    """All that has arrived since the last piece was taken, until the source ends or `stop` is set.

    A thread keeps reading while the model works, or a recorder would overflow and drop speech.
    """
    arrived: queue.Queue[bytes | Exception | None] = queue.Queue(_MOST_PIECES)

    def read() -> None:
        try:
            for piece in source:
                arrived.put(piece)
                if stop.is_set():
                    break
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    held = b""
    while True:
        if held and (arrived.empty() or len(held) >= _MOST_BYTES):
            yield held
            held = b""
        try:
            item = arrived.get(timeout=0.2)
        except queue.Empty:
            if stop.is_set():
                return
            continue
        if not isinstance(item, bytes):
            yield held
            if item:
                raise item
            return
        held += item
