"""Where a writer's text goes."""

from io import TextIOWrapper
from pathlib import Path
from typing import Protocol, TextIO

from fangyan.errors import FangyanError
from fangyan.files import is_stream, open_stream

# A file name that is not valid UTF-8 is written with escapes, which JSON reads back.
ENCODING_ERRORS = "backslashreplace"


def write_utf8(stream: TextIO) -> None:
    """Chinese text must get through whatever the locale is."""
    if isinstance(stream, TextIOWrapper):
        stream.reconfigure(encoding="utf-8", errors=ENCODING_ERRORS)


class Sink(Protocol):
    def write(self, text: str) -> None:
        """Deliver the text now, so that an interrupted run keeps it."""

    def close(self) -> None: ...


class StreamSink:
    """An open stream that outlives the writer, such as standard output."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()

    def close(self) -> None:
        pass


class FileSink:
    """A file that is not created, or emptied, until there is a result to put in it."""

    def __init__(self, path: Path, replace: bool) -> None:
        self._path = path
        self._replace = replace
        self._file: TextIO | None = None

    def write(self, text: str) -> None:
        if self._file is None:
            self._file = self._open()
        self._file.write(text)
        self._file.flush()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _open(self) -> TextIO:
        if is_stream(self._path):
            return TextIOWrapper(open_stream(self._path), "utf-8", ENCODING_ERRORS, newline="\n")
        # A link to a file that does not exist yet would itself count as existing.
        path = self._path if self._replace else self._path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            return path.open("w" if self._replace else "x", -1, "utf-8", ENCODING_ERRORS, newline="\n")
        except FileExistsError:
            raise FangyanError(
                f"{self._path} has appeared since the run began. Pass --overwrite to replace it."
            ) from None
