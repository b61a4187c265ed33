"""A real server on a free loopback port, and ways to call it."""

import json
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

from fangyan.serving.address import listen, url_of
from fangyan.serving.limits import Limits
from fangyan.serving.server import Server

TRANSCRIBE = "/v1/audio/transcriptions"
IDENTIFY = "/v1/audio/identifications"


class Caller(httpx2.Client):
    def __init__(self, url):
        # Loading certificates is most of the cost of a client, and nothing here uses TLS.
        super().__init__(base_url=url, timeout=60, trust_env=False, verify=False)
        self.url = url

    def upload(self, audio, path=TRANSCRIBE, headers=None, **fields):
        data = audio.read_bytes() if isinstance(audio, Path) else audio
        return self.post(path, files={"file": ("clip", data)}, data=fields, headers=headers)

    def socket(self, **options):
        return connect(self.url.replace("http", "ws") + "/v1/audio/stream", proxy=None, **options)

    @contextmanager
    def live(self, **settings):
        with self.socket() as websocket:
            websocket.send(json.dumps({"sample_rate": 16000} | settings))
            yield websocket

    def raw_upload(self, data, sent=None):
        """A connection on which an upload, or its first `sent` bytes, has been written."""
        request = self.build_request("POST", TRANSCRIBE, files={"file": ("clip", data)})
        head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        connection = socket.create_connection((self.base_url.host, self.base_url.port), timeout=30)
        connection.sendall(f"POST {TRANSCRIBE} HTTP/1.1\r\n{head}\r\n".encode() + request.read()[:sent])
        return connection

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = [each for family in families for each in family.samples if each.name == name]
        return sum(each.value for each in samples if labels.items() <= each.labels.items())


@contextmanager
def serving(recognizer, api_key=None, served=None, **limits):
    with listen("127.0.0.1", 0, api_key) as listener:
        server = Server(recognizer, listener, api_key, Limits(**limits), served)
        thread = threading.Thread(target=server.run, daemon=True)
        with Caller(url_of(listener)) as caller:
            thread.start()
            try:
                yield caller
            finally:
                server.stop()
                thread.join(30)
        assert not thread.is_alive()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def until_last(websocket):
    """Every message up to `done` or `error`."""
    messages = [json.loads(websocket.recv(60))]
    while messages[-1]["type"] not in ("done", "error"):
        messages.append(json.loads(websocket.recv(60)))
    return messages
