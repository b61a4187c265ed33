"""Receiving a form with a recording in it, within the limits."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.types import Message

from fangyan.audio.track import open_track
from fangyan.options import Options
from fangyan.serving.errors import ApiError
from fangyan.serving.fields import too_many_hotwords
from fangyan.serving.limits import MAX_CHANNELS, MAX_FIELDS, Limits
from fangyan.serving.turns import too_long

_LISTS = (
    *("hotwords", "hotword_methods", "labels", "speakers"),
    *("keywords", "languages", "timestamp_granularities", "include"),
)


@dataclass(frozen=True)
class Upload:
    name: str  # Echoed, and its suffix may say that the file holds raw samples. It is never opened.
    file: BinaryIO  # In memory, or a temporary file that has no name and so cannot outlive the process.
    values: dict[str, Any]

    def inspect(self, limits: Limits, options: Options) -> None:
        """Refuse what the header shows to be hopeless, without waiting for the model."""
        number = None if options.track == "all" else options.track
        with open_track(
            self.file, track=number, rate=options.rate, language=options.language, name=self.name
        ) as track:
            tracks = track.with_others() if options.track == "all" else [track]
            channels, seconds = (
                sum(each.channels for each in tracks),
                max(each.duration or 0 for each in tracks),
            )
        if seconds > limits.minutes * 60:
            raise too_long(limits.minutes)
        if channels > MAX_CHANNELS:
            message = f"The recording has {channels} channels, and the limit is {MAX_CHANNELS}."
            raise ApiError(400, "invalid_audio", message, "file")


class _Parser(MultiPartParser):
    """OpenAI's clients send each hotword as a field, so there may be many. All are held in memory."""

    def __init__(self, request: Request, limits: Limits) -> None:
        super().__init__(
            request.headers,
            request.stream(),
            max_files=2,
            max_fields=MAX_FIELDS + limits.hotwords,
            max_part_size=limits.field_bytes,
        )
        self._held = 0
        self._part = bytearray()  # As much of the current part as a field may hold.

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._hold(end - start)
        super().on_header_value(data, start, end)

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        super().on_part_data(data, start, end)
        if len(self._part) <= self.max_part_size:
            self._part += data[start:end]

    def on_part_end(self) -> None:
        super().on_part_end()
        name, value = self.items[-1]
        if isinstance(value, str):
            self._hold(len(self._part))
            _text(self._part, name[:40])  # Starlette takes any other encoding for Latin-1.
        self._part.clear()

    def _hold(self, size: int) -> None:
        self._held += size
        if self._held > 2 * self.max_part_size:
            raise MultiPartException(f"The fields hold more than {2 * self.max_part_size:,} bytes in all.")


@asynccontextmanager
async def receive_upload(request: Request, limits: Limits) -> AsyncIterator[Upload]:
    form = await _form(_bounded(request, limits), limits)
    try:
        match form.getlist("file"):
            case [UploadFile() as recording]:
                yield Upload(recording.filename or "", recording.file, await _values(form, limits))
            case _:
                advice = "Upload one recording as the multipart field 'file'. Paths and URLs are not opened."
                raise ApiError(400, "missing_file", advice, "file")
    finally:
        await form.close()


async def _form(request: Request, limits: Limits) -> FormData:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return FormData()
    try:
        return await _Parser(request, limits).parse()
    except MultiPartException as error:
        if error.message.startswith("Too many fields"):
            raise too_many_hotwords(limits) from None
        raise ApiError(400, "invalid_request", error.message) from None


def _bounded(request: Request, limits: Limits) -> Request:
    most, received = limits.upload_megabytes * 1_000_000, 0

    def check(size: int) -> None:
        if size > most:
            message = f"The upload is larger than the limit of {limits.upload_megabytes} MB."
            raise ApiError(413, "upload_too_large", message, "file")

    async def receive() -> Message:
        nonlocal received
        try:
            async with asyncio.timeout(limits.idle_seconds):
                message = await request.receive()
        except TimeoutError:
            raise ApiError(408, "idle", f"The upload stalled for {limits.idle_seconds:g} s.") from None
        received += len(message.get("body", b""))
        check(received)
        return message

    check(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)


async def _values(form: FormData, limits: Limits) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in form.multi_items():
        name = key.partition("[")[0]  # Clients write name[] or name[0] for a list, name[key] for a mapping.
        if key == "file" or value == "":
            continue
        if name == "hotwords" and isinstance(value, UploadFile):
            value = await _hotword_text(value, limits)
        if name in _LISTS:
            if re.search(r"\[\d*[^\d\]]", key):
                advice = "Send a list, not a mapping. A hotword's weight follows a comma: 解放碑,2."
                raise ApiError(400, "invalid_value", f"{name}: {advice}", name)
            values.setdefault(name, []).append(value)
        else:
            values[name] = value
    return values


async def _hotword_text(file: UploadFile, limits: Limits) -> str:
    if (file.size or 0) > limits.field_bytes:
        raise too_many_hotwords(limits)
    return _text(await file.read(), "hotwords")


def _text(data: bytes | bytearray, field: str) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ApiError(400, "invalid_value", f"The field {field!r} is not UTF-8 text.", field)
    return text
