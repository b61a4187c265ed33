import os
import signal
import socket
import subprocess
import sys

import pytest

from fangyan.cli import serve
from tests.serving.running import TRANSCRIBE, Caller, wait_until

needs_signals = pytest.mark.skipif(os.name == "nt", reason="Windows sends no signals between processes")


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("FANGYAN_API_KEY", raising=False)


@pytest.mark.parametrize(
    "options", [["--host", "0.0.0.0"], ["--host", ""], ["--host", "::", "--api-key", ""]]
)
def test_other_addresses_need_a_key(cli, monkeypatch, options):
    monkeypatch.delattr(socket, "create_server")  # Nothing may listen, even if the check were to fail.
    result = cli("serve", *options)
    assert result.status == 2 and "needs an API key" in result.err


def test_a_busy_port_is_named_before_any_model_loads(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", "--port", taken.getsockname()[1])
    assert result.status == 1 and "Cannot listen on 127.0.0.1" in result.err


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setattr(serve, "find_spec", lambda name: None if name == "uvicorn" else name)
    assert "needs uvicorn. In fangyan's folder: pip install '.[serve]'" in cli("serve").err


@needs_signals
def test_it_serves_on_loopback_and_finishes_its_requests_when_stopped(tiny, model, brief):
    folder = tiny("dolphin", causal=True)
    command = [sys.executable, "-m", "fangyan", "serve", "--model", folder, "--port", "0"]
    environment = os.environ | {"FANGYAN_API_KEY": "key"}
    process = subprocess.Popen(
        [*command, "--precision", "float32"], stderr=subprocess.PIPE, text=True, env=environment
    )
    try:
        *_, name, _, url = process.stderr.readline().split()
        assert name == folder.name and url.startswith("http://127.0.0.1:")
        with Caller(url) as server:
            assert server.upload(brief).status_code == 401
            server.headers["Authorization"] = "Bearer key"

            def pieces(data):
                yield data[:999]
                wait_until(lambda: server.metric("fangyan_queued_requests"))
                process.send_signal(signal.SIGINT)
                assert "Stopping" in process.stderr.readline()
                yield data[999:]

            request = server.build_request("POST", TRANSCRIBE, files={"file": brief.read_bytes()})
            answer = server.post(TRANSCRIBE, content=pieces(request.read()), headers=request.headers)
        assert answer.json()["text"] == model.transcribe(brief).text
        assert (process.communicate(timeout=30)[1], process.returncode) == ("", 0)
    finally:
        process.kill()


@needs_signals
def test_a_second_signal_of_either_kind_stops_it_at_once(tiny, brief):
    command = [
        sys.executable,
        "-m",
        "fangyan",
        "serve",
        "--model",
        tiny("dolphin", causal=True),
        "--port",
        "0",
    ]
    process = subprocess.Popen([*command, "--precision", "float32"], stderr=subprocess.PIPE, text=True)
    try:
        with (
            Caller(process.stderr.readline().split()[-1]) as server,
            server.raw_upload(brief.read_bytes(), 999),
        ):
            wait_until(lambda: server.metric("fangyan_queued_requests"))
            process.terminate()
            assert "Stopping" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=60)[1], process.returncode) == ("", -signal.SIGINT)
    finally:
        process.kill()
