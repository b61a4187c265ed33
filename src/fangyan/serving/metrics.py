"""What Prometheus can read."""

import time
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "fangyan_requests", "HTTP requests answered.", ["route", "status"], registry=registry
        )
        self.request_seconds = Histogram(
            "fangyan_request_seconds",
            "From a request's headers to its answer.",
            ["route"],
            buckets=(0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800),
            registry=registry,
        )
        self.audio_seconds = Counter(
            "fangyan_audio_seconds", "Length of the uploads that were decoded.", registry=registry
        )
        self.busy_seconds = Counter("fangyan_busy_seconds", "Time that the model worked.", registry=registry)
        self.batch_requests = Histogram(
            "fangyan_batch_requests",
            "Requests that shared one turn of the model.",
            buckets=(1, 2, 4, 8, 16, 32, 64),
            registry=registry,
        )
        self.queued = Gauge("fangyan_queued_requests", "Requests in progress.", registry=registry)
        self.streams = Gauge("fangyan_open_streams", "Live streams in progress.", registry=registry)


@dataclass(frozen=True)
class Counting:
    """Middleware that counts and times HTTP requests."""

    app: ASGIApp
    metrics: Metrics
    routes: frozenset[str]  # Any other path is "other", so that callers cannot add labels without end.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route, started = scope["path"] if scope["path"] in self.routes else "other", time.perf_counter()

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self.metrics.requests.labels(route, message["status"]).inc()
                self.metrics.request_seconds.labels(route).observe(time.perf_counter() - started)
            await send(message)

        await self.app(scope, receive, counted)
