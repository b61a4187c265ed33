"""Resuming within a recording, on a tiny random model."""

import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks.wav import write_wav
from fangyan.api.recognizer import Recognizer
from fangyan.recognition import pipeline


@pytest.fixture
def decoder(monkeypatch):
    """Counts the stretches that are decoded, and interrupts the run once `limit` of them have been."""

    class Decoder:
        count, limit = 0, np.inf

    def process(self, options, speech, real=Recognizer._process):
        if Decoder.count >= Decoder.limit:
            raise KeyboardInterrupt
        Decoder.count += len(speech)
        return real(self, options, speech)

    monkeypatch.setattr(Recognizer, "_process", process)
    monkeypatch.setattr(pipeline.ReadAhead.fills, "__defaults__", (0.05,))  # Read a few seconds ahead.
    return Decoder


def test_a_long_recording_goes_on_where_it_stopped(decoder, cli, tiny, speech, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    turns = [np.r_[speech[: 48_000 - 2000 * n], np.zeros(32_000, np.float32)] for n in range(8)]
    write_wav(Path("long.wav"), np.concatenate(turns))

    def run(name, limit=np.inf, *flags):
        decoder.count, decoder.limit = 0, limit
        model = ("--model", tiny("dolphin"), "--device", "cpu", "--search", "ctc-greedy")
        return cli("transcribe", "long.wav", *model, "-o", f"{name}.jsonl", "-o", f"{name}.srt", *flags)

    assert run("whole").status == 0
    total = decoder.count
    assert run("parts", total // 2).status == 130
    first = decoder.count
    done = run("parts")
    assert done.status == 0 and "Resuming" in done.err
    assert 0 < decoder.count == total - first
    assert json.loads(Path("whole.jsonl").read_bytes())["dialect_probabilities"]
    for suffix in ("jsonl", "srt"):
        assert Path(f"parts.{suffix}").read_bytes() == Path(f"whole.{suffix}").read_bytes()
    assert not [*Path().glob(".*")]

    # Passages belong to the bytes that they came from, even where the cuts are the same.
    assert run("changed", total // 2).status == 130
    write_wav(Path("long.wav"), -np.concatenate(turns))
    assert run("changed").status == 0 and decoder.count > total - first
