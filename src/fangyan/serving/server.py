"""The two threads of a running server."""

import socket
import threading
from functools import partial

import uvicorn

from fangyan.api.recognizer import Recognizer
from fangyan.options import Options
from fangyan.serving.api import Api
from fangyan.serving.connection import TimedConnection
from fangyan.serving.limits import Limits
from fangyan.serving.metrics import Metrics
from fangyan.serving.worker import Worker


class Server:
    def __init__(
        self,
        recognizer: Recognizer,
        listener: socket.socket,
        api_key: str | None,
        limits: Limits,
        served: Options | None = None,
    ) -> None:
        """`served` names the models for punctuation and speakers, which a request may not choose."""
        metrics = Metrics()
        self._listener, self._worker = listener, Worker(recognizer.model.placement, metrics)
        config = uvicorn.Config(
            Api(recognizer, self._worker, metrics, limits, served or Options()).app(api_key),
            http=partial(TimedConnection, limits.idle_seconds),  # type: ignore[arg-type]
            lifespan="off",
            log_level="warning",
            server_header=False,
            ws_max_size=limits.field_bytes,
            ws_per_message_deflate=False,  # Samples hardly compress.
            ws_ping_timeout=None,  # A pong may wait behind unread audio. The idle limit finds dead peers.
        )
        self._web = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until `stop`.

        The model stays on the calling thread, which loaded it: another would start a second OpenMP team.
        """
        web = threading.Thread(target=self._serve_web, name="web", daemon=True)
        web.start()
        self._worker.run()
        web.join()

    def stop(self) -> None:
        """Take no more connections and close the streams, but answer the requests in progress."""
        self._web.should_exit = True

    def _serve_web(self) -> None:
        try:
            self._web.run([self._listener])
        finally:
            self._worker.stop()
