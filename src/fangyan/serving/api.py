"""The routes."""

import asyncio
import time
from collections.abc import Callable
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request, Response, WebSocket
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from fangyan.alignment.aligner import require_word_times
from fangyan.api.recognizer import Recognizer
from fangyan.dialects import chinese_name
from fangyan.options import Options
from fangyan.output.transcript import Transcript
from fangyan.recognition.pipeline import Pipeline
from fangyan.serving.answers import identification_answer, transcription_answer
from fangyan.serving.errors import ApiError, ConcurrencyLimit
from fangyan.serving.fields import (
    Alignment,
    Fields,
    Identification,
    Transcription,
    without_idle_prompt,
)
from fangyan.serving.guard import Guard
from fangyan.serving.limits import Limits
from fangyan.serving.live import Conversation
from fangyan.serving.metrics import Counting, Metrics
from fangyan.serving.turns import PendingUpload, hung_up
from fangyan.serving.uploads import Upload, receive_upload
from fangyan.serving.worker import Worker

_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in ("page", "phrases", "microphone", "tap")},
}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src blob:; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Api:
    def __init__(
        self, recognizer: Recognizer, worker: Worker, metrics: Metrics, limits: Limits, served: Options
    ) -> None:
        self._served = served
        self._recognizer, self._worker, self._metrics, self._limits = recognizer, worker, metrics, limits
        self._queue, self._streams = (
            ConcurrencyLimit(limits.queue, "requests"),
            ConcurrencyLimit(limits.streams, "streams"),
        )
        metrics.queued.set_function(lambda: self._queue.taken)
        metrics.streams.set_function(lambda: self._streams.taken)
        self._started = int(time.time())

    def app(self, api_key: str | None) -> FastAPI:
        app = FastAPI(openapi_url=None)  # Its documentation pages load scripts from outside.
        routes: dict[str, tuple[str, Callable[..., Any]]] = {
            "/v1/audio/transcriptions": ("POST", self.transcribe),
            "/v1/audio/alignments": ("POST", self.align),
            "/v1/audio/identifications": ("POST", self.identify),
            "/v1/models": ("GET", self.models),
            "/v1/models/{name:path}": ("GET", self.model),
            "/health": ("GET", self.health),
            "/metrics": ("GET", self.metrics),
            **{path: ("GET", _page_file(*file)) for path, file in _PAGE.items()},
        }
        for path, (method, endpoint) in routes.items():
            app.add_api_route(path, endpoint, methods=[method], response_model=None)
        app.add_api_websocket_route("/v1/audio/stream", self.stream)
        for failure in (HTTPException, ApiError):
            app.add_exception_handler(failure, _refuse)
        app.add_middleware(Guard, api_key=api_key, open_paths=frozenset([*_PAGE, "/health"]))
        app.add_middleware(Counting, metrics=self._metrics, routes=frozenset(routes))
        return app

    async def transcribe(self, request: Request) -> Response:
        return await self._answer(request, self._recognizer, Transcription, self._render)

    async def align(self, request: Request) -> Response:
        return await self._answer(request, self._recognizer, Alignment, self._render)

    def _render(self, transcript: Transcript, fields: Transcription, options: Options) -> Response:
        return transcription_answer(transcript, fields, self._recognizer.model.prepare(options))

    async def identify(self, request: Request) -> Response:
        def render(transcript: Transcript, *_: object) -> Response:
            return identification_answer(transcript)

        return await self._answer(request, self._recognizer.identifier, Identification, render)

    async def stream(self, socket: WebSocket) -> None:
        await Conversation(socket, self._recognizer, self._worker, self._limits, self._served).hold(
            self._streams
        )

    async def models(self) -> dict[str, Any]:
        return {"object": "list", "data": [await self.model(self._recognizer.name)]}

    async def model(self, name: str) -> dict[str, Any]:
        recognizer = self._recognizer
        Fields.read({"model": name}, recognizer.name)
        return {
            "id": recognizer.name,
            "object": "model",
            "created": self._started,
            "owned_by": "fangyan",
            "transcribes": bool(recognizer.model.abilities.searches),
            "dialects": {label: chinese_name(label) for label in recognizer.dialects},
            "limits": vars(self._limits),
        }

    async def health(self) -> dict[str, str]:
        return {"status": "ok"}

    async def metrics(self) -> Response:
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def _answer[Form: Identification](
        self,
        request: Request,
        pipeline: Pipeline,
        form: type[Form],
        render: Callable[[Transcript, Form, Options], Response],
    ) -> Response:
        try:
            with self._queue.take():
                async with receive_upload(request, self._limits) as upload:
                    fields = form.read(upload.values, self._recognizer.name)
                    job = await asyncio.to_thread(self._prepare, pipeline, upload, fields)
                    outcome = await self._wait(job, request)
                if isinstance(outcome, ApiError):
                    return outcome.response()
                self._metrics.audio_seconds.inc(outcome.duration or 0)
                outcome = await asyncio.to_thread(fields.complete, outcome)
                response = await asyncio.to_thread(render, outcome, fields, job.options)
                # In headers, since text and subtitles have no room for them.
                response.headers["X-Fangyan-Gaps"] = str(len(outcome.gaps))
                if job.notes:
                    response.headers["X-Fangyan-Notes"] = " ".join(job.notes)
                return response
        except Exception as error:
            return ApiError.of(hung_up() if isinstance(error, ClientDisconnect) else error).response()

    def _prepare(self, pipeline: Pipeline, upload: Upload, fields: Identification) -> PendingUpload:
        if isinstance(fields, Alignment):
            require_word_times(self._recognizer.name, self._recognizer.model.abilities.times_words)
        options = pipeline.check(
            without_idle_prompt(self._recognizer.model, fields.options(self._limits, self._served))
        )
        upload.inspect(self._limits, options)
        return PendingUpload(pipeline, upload.file, upload.name, options, self._limits.minutes)

    async def _wait(self, job: PendingUpload, request: Request) -> Transcript | ApiError:
        async def notice_hang_up() -> None:
            await request.receive()  # After the body, the only message left is that of the disconnection.
            job.abandoned = True

        self._worker.submit(job)
        watching = asyncio.create_task(notice_hang_up())
        try:
            return await asyncio.wrap_future(job.outcome)
        finally:
            watching.cancel()


async def _refuse(_: Request, error: Exception) -> Response:
    return ApiError.of(error).response()


def _page_file(name: str, media_type: str) -> Callable[[], Any]:
    content = (files("fangyan.serving") / "page" / name).read_bytes()

    async def endpoint() -> Response:
        return Response(content, headers=_PAGE_HEADERS, media_type=media_type)

    return endpoint
