"""`fangyan stream`."""

import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import fangyan
from fangyan.audio import SAMPLE_RATE, SampleFormat
from fangyan.cli.names import check_names
from fangyan.cli.options import (
    EncodingOption,
    HotwordsOption,
    IdentifierOption,
    ModelOption,
    choice,
    tell,
    with_flags,
)
from fangyan.corpus.hotwords import Hotwords
from fangyan.errors import AudioError, UsageError
from fangyan.options import LoadOptions, Options, select
from fangyan.output.sink import write_utf8
from fangyan.output.style import one_line
from fangyan.output.writers import json_line
from fangyan.streaming.timing import CHUNK_MS, ENDPOINT_MS, Timing

if TYPE_CHECKING:
    from fangyan.audio.pcm import Piece
    from fangyan.streaming.stream import Stream, Update

STREAMING_MODEL = "dolphin-cn-small-streaming"


@with_flags(
    options=select(Options, "Recognition", "Finishing", "track", "rate", without=["hotwords", "words"]),
    loading=select(LoadOptions),
)
def stream(
    input: Annotated[
        Path | None,
        Argument(
            help="A recording, or - for raw samples on standard input. By default, the microphone.",
            readable=False,
        ),
    ] = None,
    model: ModelOption = STREAMING_MODEL,
    sample_format: Annotated[
        SampleFormat | None, choice("Of raw samples; by default s16le, at 16000 Hz or for G.711 at 8000.")
    ] = None,
    chunk_ms: Annotated[int, Option(help="Audio that a streaming model takes at a time.")] = CHUNK_MS,
    endpoint_ms: Annotated[int, Option(help="The pause that ends an utterance.")] = ENDPOINT_MS,
    realtime: Annotated[bool, Option("--realtime", help="Read a file no faster than it plays.")] = False,
    format: Annotated[Literal["text", "jsonl"], choice("jsonl has the partial results too.")] = "text",
    identifier: IdentifierOption = None,
    hotwords: HotwordsOption = None,
    encoding: EncodingOption = "utf-8",
    *,
    options: Options,
    loading: LoadOptions,
) -> None:
    """Write down speech while it is being spoken. Ctrl-C ends it, with the last words kept."""
    from fangyan.audio.pcm import PcmReader
    from fangyan.audio.track import open_track
    from fangyan.streaming.sources import Microphone, file_pieces, gathered, standard_input

    rate, track = options.rate, options.track
    if track == "all":
        raise UsageError("A stream has one channel: open a stream for each track.")
    phrases = Hotwords.read(hotwords, encoding) if hotwords else None
    options = replace(options, words=format == "jsonl", hotwords=phrases)
    stop = threading.Event()
    pieces: Iterable[Piece]
    if str(input) == "-":
        if rate is None:
            rate = 8000 if sample_format in ("mulaw", "alaw") else SAMPLE_RATE
        pieces = gathered(standard_input(), stop)
    elif sample_format:
        raise UsageError("That describes raw samples, which come on standard input: fangyan stream - < FILE")
    elif input:
        if input.is_file() or not input.exists():  # DecoderPrefix a pipe would use it up.
            with open_track(input, track=track, rate=rate, language=options.language):
                pass
        rate, pieces = (
            SAMPLE_RATE,
            takewhile(lambda _: not stop.is_set(), file_pieces(input, realtime, format == "jsonl", options)),
        )
    else:
        microphone = Microphone(rate)
        rate, pieces = microphone.rate, gathered(microphone, stop)
    sample_format = sample_format or "s16le"
    # Refuse what is wrong now, not after a long download.
    Timing(chunk_ms, endpoint_ms), PcmReader(rate, sample_format)
    check_names(model, options.dialect)

    fangyan.tune_process()
    recognizer = fangyan.load(model, identifier=identifier, **vars(loading))
    live = recognizer.stream(
        rate, sample_format=sample_format, chunk_ms=chunk_ms, endpoint_ms=endpoint_ms, **vars(options)
    )
    write_utf8(sys.stdout)
    if input is None:
        tell("Listening. Press Ctrl-C to stop.")
    with _set_on_interrupt(stop):
        for update in _updates(live, pieces):
            _write(update, format)


def _updates(live: Stream, pieces: Iterable[Piece]) -> Iterator[Update]:
    try:
        for piece in pieces:
            yield from live.push(piece)
    except AudioError:
        yield from live.finish()  # What was readable is still written.
        raise
    yield from live.finish()


def _write(update: Update, format: str) -> None:
    if format == "jsonl":
        print(json_line({"final": update.final} | asdict(update)), end="", flush=True)
        return
    text = one_line(update.text)
    if sys.stderr.isatty():
        _show_partial("" if update.final else text)
    if update.final and text:
        print(text, flush=True)
    for gap in update.gaps:
        tell(f"No text for the sound from {gap.start:.1f} s to {gap.end:.1f} s ({gap.cause}).")


def _show_partial(text: str) -> None:
    """Its end, in place of the last one, on a line that never wraps."""
    room = max(1, shutil.get_terminal_size().columns // 2 - 1)  # A Chinese character is two columns wide.
    print(f"\r\x1b[K{text[-room:]}", end="", file=sys.stderr, flush=True)


@contextmanager
def _set_on_interrupt(stop: threading.Event) -> Iterator[None]:
    """The first Ctrl-C ends the audio between two pieces. A second one stops at once."""

    def interrupt(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        stop.set()
        signal.signal(signal.SIGINT, previous)
