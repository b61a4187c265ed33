"""From a path or an open file to a container that FFmpeg reads to its real end."""

import io
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

import av
from av.container import InputContainer

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.convert import check_rate
from fangyan.audio.signatures import HEAD_BYTES, RAW_FORMATS, SILK_SIGNATURE, has_signature
from fangyan.audio.silk import decode_silk
from fangyan.audio.truncation import inspect_header
from fangyan.audio.view import FileView
from fangyan.errors import AudioError

_MAYBE_RAW = ("", ".wav", ".bin", ".dat")
# Of 100. Up to these scores, FFmpeg may have found a format in raw samples by chance.
_CHANCE_SCORE, _CHANCE_SCORE_DESPITE_SUFFIX = 25, 50
_RAW_ADVICE = "give their sample rate with --rate, such as 16000 or 8000"


@contextmanager
def open_recording(source: Path | BinaryIO, name: str, rate: int | None) -> Iterator[Recording]:
    """Open a file. One that is open already must be seekable, and is left open."""
    if isinstance(source, Path):
        status = source.stat()
        is_empty = stat.S_ISREG(status.st_mode) and not status.st_size
    else:
        is_empty = not source.seek(0, os.SEEK_END)
    if is_empty:
        raise AudioError("the file is empty")
    with ExitStack() as stack:
        file = stack.enter_context(source.absolute().open("rb")) if isinstance(source, Path) else source
        yield Recording(file, Path(name).suffix.lower(), rate, stack)


class Recording:
    """An open file, of which any number of containers can be read side by side unless it is a pipe."""

    def __init__(self, file: BinaryIO, suffix: str, rate: int | None, stack: ExitStack) -> None:
        self._file, self._suffix, self._rate, self._stack = file, suffix, rate, stack
        self.early_end: str | None = None  # Why the audio stops before the recording does.
        self._format: str | None = None
        # FFmpeg gets an open file and no protocols, so neither a name nor a playlist leads elsewhere.
        self._options = {"protocol_whitelist": "none"}
        self._repair: dict[str, Any] = {}
        if file.seekable():
            head = FileView(file).at(0, 24)
            file.seek(0)
        else:
            head = cast(io.BufferedReader, file).peek(HEAD_BYTES)[:24]
        self._may_be_raw = (suffix in RAW_FORMATS or suffix in _MAYBE_RAW) and not has_signature(head)
        if SILK_SIGNATURE.match(head):
            self._file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (the stack closes it)
            self.early_end = decode_silk(file, self._file)
            self._read_as_raw("s16le", SAMPLE_RATE)
        elif file.seekable():
            self.early_end, self._repair = inspect_header(FileView(file))
        elif self._may_be_raw and rate:  # A pipe cannot be tried first as something else.
            self._read_as_raw(RAW_FORMATS.get(suffix, "s16le"), rate)
        elif head[8:12] == b"WAVE":
            self._options["ignore_length"] = "1"  # Whoever writes a WAV to a pipe can only guess its size.
        # Looking for surround sound posing as PCM takes most of the opening time. It is never mono.
        if head[8:16] == b"WAVEfmt " and head[20:] == b"\1\0\1\0":
            self._options["max_probe_packets"] = "1"

    def view(self) -> FileView | None:
        """The file as FFmpeg is shown it, or None for a pipe."""
        return FileView(self._file, **self._repair) if self._file.seekable() else None

    def open(self) -> InputContainer:
        """A new container at the start of the file. It is closed with the recording."""
        try:
            container = self._container()
        except av.FFmpegError, OSError:
            container = None
        if self._may_be_raw and (self._rate or self._suffix in RAW_FORMATS):
            chance = _CHANCE_SCORE_DESPITE_SUFFIX if self._suffix in RAW_FORMATS else _CHANCE_SCORE
            # FFmpeg is sure that the silence of A-law is GSM.
            if container and container.probe_score > chance and container.format.name != "gsm":
                return container
            if not self._rate:
                raise AudioError(f"it holds raw samples with no header; {_RAW_ADVICE}")
            self._read_as_raw(RAW_FORMATS.get(self._suffix, "s16le"), self._rate)
            return self._container()
        if container is None:
            raise AudioError(self.explain("the file is corrupt, or is not audio or video"))
        return container

    def explain(self, symptom: str) -> str:
        """Why a file shows no audio, where more is known than the symptom."""
        advice = f". If it holds raw samples, {_RAW_ADVICE}" if self._may_be_raw else ""
        return self.early_end or symptom + advice

    def _read_as_raw(self, sample_format: str, rate: int) -> None:
        self._format, self._may_be_raw = sample_format, False
        self._options["sample_rate"] = str(check_rate(rate))

    def _container(self) -> InputContainer:
        container = av.open(self.view() or self._file, "r", self._format, container_options=self._options)
        self._stack.callback(container.close)
        return container
