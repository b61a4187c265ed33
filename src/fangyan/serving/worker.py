"""The one thread that reads audio and runs the model, shared between uploads and live streams."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from fangyan.runtime.placement import Placement
from fangyan.serving.metrics import Metrics
from fangyan.serving.turns import PendingUpload, take_turn
from fangyan.streaming.stream import Stream, Update, advance

News = Update | Exception | None  # None: the stream is done.


class Worker:
    """One thread calls `run`. The other methods are for the event loop's thread."""

    def __init__(self, placement: Placement, metrics: Metrics) -> None:
        self._placement, self._metrics = placement, metrics
        self._arrivals: SimpleQueue[PendingUpload] = SimpleQueue()
        self._line: list[PendingUpload] = []
        self._streams: dict[Stream, Callable[[News], None]] = {}
        self._awake, self._stopped = threading.Event(), False

    def submit(self, job: PendingUpload) -> None:
        self._arrivals.put(job)
        self.wake()

    @contextmanager
    def following(self, stream: Stream, tell: Callable[[News], None]) -> Iterator[None]:
        """Call `wake` after feeding the stream. `tell` is called on the worker's thread."""
        self._streams[stream] = tell
        try:
            yield
        finally:
            self._streams.pop(stream, None)

    def wake(self) -> None:
        self._awake.set()

    def stop(self) -> None:
        self._stopped = True
        self.wake()

    def run(self) -> None:
        while not self._stopped:
            self._awake.clear()
            started = time.perf_counter()
            worked = self._serve_uploads()
            # Streams then get as long as the uploads took, so that neither can starve the other.
            until = 2 * time.perf_counter() - started
            while self._serve_streams():
                worked = True
                if time.perf_counter() >= until:
                    break
            if worked:
                self._metrics.busy_seconds.inc(time.perf_counter() - started)
            elif not self._stopped:
                self._awake.wait(1)  # On Windows, only a timed wait lets Ctrl-C through.

    def _serve_uploads(self) -> bool:
        self._admit()
        if not self._line:
            return False
        served = take_turn(self._line, self._placement, brief=bool(self._streams))
        self._metrics.batch_requests.observe(len(served))
        self._line = [job for job in self._line if job not in served]
        self._admit()  # Those who came meanwhile go ahead of those just served.
        self._line += [job for job in served if not job.outcome.done()]
        return True

    def _admit(self) -> None:
        while not self._arrivals.empty():
            self._line.append(self._arrivals.get())

    def _serve_streams(self) -> bool:
        ready = {stream: tell for stream, tell in self._streams.copy().items() if stream.ready}
        if not ready:
            return False
        try:
            updates = advance(ready)
        except Exception as error:  # These streams are left in no state to go on, but the server is.
            for stream, tell in ready.items():
                self._streams.pop(stream, None)
                tell(error)
            return True
        for stream, tell in ready.items():
            for update in updates[stream]:
                tell(update)
            if stream.done:
                tell(stream.error)
        return True
