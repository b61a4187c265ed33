import io
import json
import signal
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from tests.media import write_media
from tests.streaming.drive import finals, run
from tests.streaming.test_pcm import raw_bytes


@pytest.fixture
def command(cli, folder):
    return lambda *arguments: cli("stream", "--model", folder, "--precision", "float32", *arguments)


@pytest.fixture
def stdin(tmp_path, monkeypatch):
    path = tmp_path / "stdin"
    path.touch()
    with path.open("rb") as file:
        monkeypatch.setattr(sys, "stdin", file)
        yield path


def lines(updates):
    return "".join(f"{text}\n" for _, _, text, _ in finals(updates))


def as_pcm(samples):
    return (samples * 32767).astype(np.int16).tobytes()


def test_a_file_gives_partials_and_finals_as_json_lines(command, live, example, speech):
    result = command(example, "--format", "jsonl", "--chunk-ms", 320)
    *partials, final = map(json.loads, result.out.splitlines())
    assert result.status == 0 and len(partials) > 5 and not any(row["final"] for row in partials)
    [expected] = finals(run(live.stream(chunk_ms=320), speech))
    assert (final["start"], final["end"], final["text"], final["dialect"]) == expected
    assert final["final"] and final["words"]


@pytest.mark.parametrize("rate", [(), ("--rate", 8000)])
def test_mulaw_on_standard_input_equals_its_file(command, speech, tmp_path, stdin, rate):
    path = write_media(tmp_path / "call.wav", speech, codec="pcm_mulaw", rate=8000)
    stdin.write_bytes(raw_bytes(path))
    result = command("-", "--sample-format", "mulaw", *rate)
    assert result.status == 0 and result.out.strip() and result.out == command(path).out


def test_output_is_utf8_whatever_the_locale(command, example, monkeypatch):
    expected = command(example).out
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout := io.TextIOWrapper(io.BytesIO(), "ascii"))
        assert command(example).status == 0
    assert not expected.isascii() and stdout.buffer.getvalue().decode() == expected


def test_a_file_on_standard_input_is_not_taken_for_samples(command, example, stdin):
    stdin.write_bytes(example.read_bytes())
    result = command("-")
    assert (result.status, result.out) == (1, "") and "FLAC file" in result.err


def test_a_truncated_file_keeps_what_was_readable(command, speech, tmp_path):
    path = write_media(tmp_path / "cut.wav", speech)
    path.write_bytes(path.read_bytes()[:70_000])
    result = command(path)
    assert result.status == 1 and result.out.strip() and "truncated" in result.err


def test_ctrl_c_ends_a_microphone_and_keeps_the_last_words(command, live, speech, monkeypatch):
    data, released = as_pcm(speech[:40_000]), threading.Event()

    class Input:
        samplerate = 16_000.0
        position = 0

        def __enter__(self):
            pass

        def __exit__(self, *_):
            released.set()

        def read(self, frames):
            piece = data[self.position : self.position + 2 * frames]
            self.position += len(piece)
            if piece and self.position == len(data):
                signal.raise_signal(signal.SIGINT)
            return piece, False

    library = SimpleNamespace(RawInputStream=lambda *_, **__: Input(), PortAudioError=OSError)
    monkeypatch.setitem(sys.modules, "sounddevice", library)
    result = command()
    assert (result.status, result.out) == (0, lines(run(live.stream(), data))) and released.wait(5)


def test_a_microphone_needs_its_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    result = cli("stream")
    assert result.status == 2 and ".[microphone]" in result.err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing.wav"], 1, "no such file"),
        (["call.wav", "--sample-format", "mulaw"], 2, "standard input"),
        (["-", "--rate", 8], 2, "hertz"),
        (["-", "--chunk-ms", 100], 2, "multiple of 40"),
    ],
)
def test_mistakes_are_named_before_any_model_is_loaded(cli, monkeypatch, arguments, status, message):
    monkeypatch.setattr("fangyan.load", None)
    result = cli("stream", *arguments)
    assert result.status == status and message in result.err
