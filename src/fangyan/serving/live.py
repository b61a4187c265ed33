"""One WebSocket: settings and raw samples come in, and partial and final results go out."""

import asyncio
import json
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from fangyan.api.recognizer import Recognizer
from fangyan.options import Options
from fangyan.serving.errors import ApiError, ConcurrencyLimit
from fangyan.serving.fields import Live, without_idle_prompt
from fangyan.serving.limits import Limits
from fangyan.serving.worker import News, Worker
from fangyan.streaming.stream import Stream, Update

PROTOCOL = "fangyan"

_MOST_BACKLOG = 30  # Seconds. Beyond this the socket is not read, which slows the sender down.
_CLOSE_CODES = {429: 1013, 500: 1011}  # Any other failure is the caller's: 1008.
_REASON_BYTES = 123  # All that a closing frame holds.


class Conversation:
    def __init__(
        self, socket: WebSocket, recognizer: Recognizer, worker: Worker, limits: Limits, served: Options
    ) -> None:
        self._served = served
        self._socket, self._recognizer, self._worker, self._limits = socket, recognizer, worker, limits
        self._news: asyncio.Queue[News] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()

    async def hold(self, places: ConcurrencyLimit) -> None:
        with suppress(WebSocketDisconnect):
            await self._socket.accept(PROTOCOL if PROTOCOL in self._socket.scope["subprotocols"] else None)
            fault = await self._converse(places)
            if fault is None:
                await self._send({"type": "done"})
                await self._socket.close()
            elif not isinstance(fault, WebSocketDisconnect):
                refusal = ApiError.of(fault)
                await self._send({"type": "error", **refusal.body()})
                # A caller who is still sending sees only this.
                reason = str(refusal).encode()[:_REASON_BYTES].decode(errors="ignore")
                await self._socket.close(_CLOSE_CODES.get(refusal.status, 1008), reason)

    async def _converse(self, places: ConcurrencyLimit) -> Exception | None:
        try:
            with places.take():
                return await self._relay(await self._open())
        except Exception as error:
            return error

    async def _open(self) -> Stream:
        settings = _json_object(await self._receive())
        if settings is None:
            advice = 'The first message must be JSON settings, such as {"sample_rate": 16000}.'
            raise ApiError(400, "invalid_request", advice)
        fields = Live.read(settings, self._recognizer.name)
        options = await asyncio.to_thread(fields.options, self._limits, self._served)
        options = without_idle_prompt(self._recognizer.model, options)
        stream = await asyncio.to_thread(
            self._recognizer.stream,
            fields.sample_rate,
            sample_format=fields.sample_format,
            chunk_ms=fields.chunk_ms,
            endpoint_ms=fields.endpoint_ms,
            **vars(options),
        )
        ignored = await asyncio.to_thread(self._recognizer.model.prepare, options)
        await self._send({"type": "ready", "ignored_hotwords": ignored})
        return stream

    async def _relay(self, stream: Stream) -> Exception | None:
        with self._worker.following(stream, self._tell):
            listening = asyncio.create_task(self._listen(stream))
            try:
                while isinstance(news := await self._news.get(), Update):
                    await self._send({"type": "final" if news.final else "partial", **asdict(news)})
                return news or await listening
            finally:
                listening.cancel()

    def _tell(self, news: News) -> None:
        with suppress(RuntimeError):  # The server has stopped.
            self._loop.call_soon_threadsafe(self._news.put_nowait, news)

    async def _listen(self, stream: Stream) -> Exception | None:
        """Feed the stream to its end. A fault is returned, to be told after the words already heard."""
        try:
            while isinstance(message := await self._receive(), bytes):
                stream.feed(message)
                if stream.ready:
                    self._worker.wake()
                while stream.backlog > _MOST_BACKLOG:
                    await asyncio.sleep(0.02)
            if _json_object(message) != {"type": "end"}:
                advice = 'After the settings, send samples as binary messages, and then {"type": "end"}.'
                raise ApiError(400, "invalid_request", advice)
        except WebSocketDisconnect as error:
            self._news.put_nowait(error)  # Nobody is left to read the rest.
        except Exception as error:
            return error
        finally:
            stream.end()
            self._worker.wake()
        return None

    async def _receive(self) -> str | bytes:
        try:
            async with asyncio.timeout(self._limits.idle_seconds):
                while (message := await self._socket.receive())["type"] == "websocket.receive":
                    if content := message.get("bytes") or message.get("text"):
                        return content
        except TimeoutError:
            raise ApiError(408, "idle", f"Nothing came for {self._limits.idle_seconds:g} s.") from None
        raise WebSocketDisconnect

    async def _send(self, message: dict[str, Any]) -> None:
        try:
            async with asyncio.timeout(self._limits.idle_seconds):
                await self._socket.send_json(message)
        except TimeoutError:  # The caller has stopped reading.
            raise WebSocketDisconnect from None


def _json_object(message: str | bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(message) if isinstance(message, str) else None
    except ValueError, RecursionError:
        return None
    return value if isinstance(value, dict) else None
