"""The model is held at a gate, so that these tests depend on order and not on time."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from fangyan.errors import ModelError
from fangyan.recognition.pipeline import ReadAhead
from fangyan.serving import worker
from fangyan.serving.turns import PendingUpload
from fangyan.serving.worker import Worker
from fangyan.streaming.stream import Stream
from tests.media import silence, write_media
from tests.serving.running import refusal, serving, until_last, wait_until


@pytest.fixture
def gate(model, monkeypatch):
    """Turns wait for `open`. `batches` holds, for each turn, the jobs' builders step by step."""
    gate = SimpleNamespace(open=threading.Event(), batches=[], jobs=[])
    decode_batch, submit = model.decode_batch, Worker.submit

    def held(steps, *others):
        gate.batches.append([builder for builder, _ in steps])
        assert gate.open.wait(30)
        return decode_batch(steps, *others)

    monkeypatch.setattr(model, "decode_batch", held)
    monkeypatch.setattr(Worker, "submit", lambda self, job: (submit(self, job), gate.jobs.append(job)))
    yield gate
    gate.open.set()


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as pool:
        yield pool


@pytest.fixture(scope="module")
def long(speech, tmp_path_factory):
    """Four minutes, mostly of silence, which takes its turns as speech does."""
    samples = np.concatenate([speech[:30_000], silence(240), speech[45_000:]])
    return write_media(tmp_path_factory.mktemp("long") / "long.flac", samples)


def test_requests_share_a_batch_and_get_their_own_answers(server, model, speech, brief, tmp_path, pool, gate):
    clips = [write_media(tmp_path / f"{n}.wav", speech[n * 9000 :][: 30_000 + n * 999]) for n in range(4)]
    cut = brief.read_bytes()[:40_000]
    pool.submit(server.upload, brief)
    wait_until(lambda: gate.batches)
    answers = [pool.submit(server.upload, each) for each in [*clips, cut]]
    forced = pool.submit(server.upload, brief, dialect="wuyu")
    wait_until(lambda: len(gate.jobs) == 7)
    gate.open.set()
    texts = [each.result().json().get("text") for each in answers]
    assert forced.result().json()["dialect"] == "wuyu"
    assert sorted(len(set(lot)) for lot in gate.batches) == [1, 1, 4]
    assert texts[:4] == [model.transcribe(each).text for each in clips] and len(set(texts)) == 5
    assert refusal(answers[4].result()) == (400, "invalid_audio")


@pytest.mark.parametrize("fields", [{}, {"script": "traditional"}])
def test_a_short_request_overtakes_a_long_one(server, model, long, brief, pool, gate, fields):
    slow = pool.submit(server.upload, long, response_format="verbose_json")
    wait_until(lambda: gate.batches)
    quick = pool.submit(server.upload, brief, **fields)
    wait_until(lambda: len(gate.jobs) == 2)
    order = []
    for job in gate.jobs:
        job.outcome.add_done_callback(lambda _, job=job: order.append((job, len(gate.batches))))
    gate.open.set()
    assert quick.result().is_success
    starts = [each["start"] for each in slow.result().json()["segments"]]
    assert starts == pytest.approx([0, 241.875], abs=0.5)  # A segment begins a little before its speech.
    assert order[0] == (gate.jobs[1], 2)  # In the very next turn.


def test_a_stream_is_served_between_the_turns_of_an_upload(server, long, speech, pool, gate, monkeypatch):
    turns, advance = [], worker.advance
    monkeypatch.setattr(
        worker, "advance", lambda streams: turns.append(len(gate.batches)) or advance(streams)
    )
    with server.live() as websocket:
        websocket.recv(30)
        slow = pool.submit(server.upload, long)
        wait_until(lambda: gate.batches)
        websocket.send((speech * 32767).astype("<i2").tobytes())
        websocket.send('{"type": "end"}')
        websocket.ping().wait(30)
        gate.open.set()
        assert until_last(websocket)[-1] == {"type": "done"}
    assert slow.result().is_success
    assert turns[0] < len(gate.batches)


def test_hanging_up_ends_the_work(server, long, gate):
    with server.raw_upload(long.read_bytes()):
        wait_until(lambda: gate.batches)
    wait_until(lambda: gate.jobs[0].abandoned)
    gate.open.set()
    wait_until(lambda: server.metric("fangyan_queued_requests") == 0)
    assert not gate.jobs[0].is_read and not any(gate.batches[1:])


def test_a_full_queue_refuses_at_once_and_recovers(model, brief, pool, gate):
    with serving(model, queue=1) as server:
        first = pool.submit(server.upload, brief)
        wait_until(lambda: gate.batches)
        refused = server.upload(brief)
        gate.open.set()
        assert refusal(refused) == (429, "busy") and refused.headers["retry-after"] == "1"
        assert first.result().json() == server.upload(brief).json()


@pytest.mark.parametrize(
    ("error", "code"), [(ModelError("Overflow."), "model_failed"), (MemoryError("secret"), "internal_error")]
)
def test_the_server_outlives_a_failure_of_the_model(server, model, brief, monkeypatch, error, code):
    def fail(*_):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(model, "_process", fail)
        response = server.upload(brief)
    assert refusal(response) == (500, code) and "secret" not in response.text
    assert server.upload(brief).is_success


def test_failures_and_hang_ups_leave_nothing_for_the_garbage_collector(server, brief, speech, monkeypatch):
    made = []
    for kind in (PendingUpload, ReadAhead, Stream):

        def watched(self, *arguments, begin=kind.__init__):
            made.append(weakref.ref(self))
            begin(self, *arguments)

        monkeypatch.setattr(kind, "__init__", watched)
    gc.disable()
    try:
        assert refusal(server.upload(brief.read_bytes()[:40_000])) == (400, "invalid_audio")
        with server.live() as websocket:
            websocket.send((speech[:30_000] * 32767).astype("<i2").tobytes())
            websocket.recv(30), websocket.recv(30)
        assert len(made) == 3
        wait_until(lambda: not any(each() for each in made))
    finally:
        gc.enable()
