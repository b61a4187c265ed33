import io
import os
import sys
import threading
from pathlib import Path

import numpy as np
import pysilk
import pytest

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.decode import probe_duration, read_blocks, read_samples
from fangyan.corpus.clip import Clip
from fangyan.errors import AudioError
from fangyan.options import Options
from fangyan.recognition.reading import clip_blocks
from tests.media import example_speech, write_media

SPEECH = example_speech()


def heard(path, **options):
    return np.concatenate(list(clip_blocks(Clip("a", path), Options(**options))), axis=1)[0]


def silk(**settings):
    note = io.BytesIO()
    pysilk.encode(io.BytesIO((SPEECH * 32767).astype("<i2").tobytes()), note, SAMPLE_RATE, 24000, **settings)
    return note.getvalue()


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.pcm", "pcm_s16le", 16000),
        ("a.RAW", "pcm_s16le", 8000),
        ("a", "pcm_s16le", 44100),
        ("a.wav", "pcm_s16le", 16000),
        ("a.al", "pcm_alaw", 8000),
        ("a.ulaw", "pcm_mulaw", 8000),
    ],
)
def test_raw_samples_are_read_with_a_rate_and_named_without(tmp_path, name, codec, rate):
    wav = write_media(tmp_path / "whole.wav", SPEECH, codec=codec, rate=rate)
    (path := tmp_path / name).write_bytes(wav.read_bytes().partition(b"data")[2][4:])
    assert np.abs(heard(path, rate=rate)[:90000] - read_samples(wav)[:90000]).max() < 1e-6
    with pytest.raises(AudioError, match=r"raw samples.*--rate"):
        heard(path)


@pytest.mark.parametrize("suffix", [".wav", ".aac", ".ts"])
def test_a_rate_leaves_files_with_a_format_alone(tmp_path, suffix):
    path = write_media(tmp_path / f"a{suffix}", SPEECH[:32000])
    expected = read_samples(path)
    assert np.array_equal(heard(path.rename(tmp_path / "a"), rate=8000), expected)


def test_an_open_file_of_raw_samples_is_known_by_its_name(tmp_path):
    (path := tmp_path / "a.alaw").write_bytes(b"\xd5" * 8000)  # The A-law byte nearest to silence.
    with path.open("rb") as file:
        [block] = read_blocks(file, rate=8000)
    assert block.shape == (1, SAMPLE_RATE)
    assert np.abs(block).max() < 1e-3


def test_a_misnamed_file_is_not_raw_and_nor_is_a_corrupt_one(tmp_path):
    assert len(heard(write_media(tmp_path / "a.wav", SPEECH).rename(tmp_path / "a.pcm"))) == len(SPEECH)
    (tmp_path / "b.mp3").write_text("<html>Not found</html>" * 99)
    with pytest.raises(AudioError, match="corrupt"):
        heard(tmp_path / "b.mp3", rate=8000)


@pytest.mark.parametrize(
    ("name", "settings"), [("a.silk", {}), ("a.amr", {"use_dtx": True}), ("a.slk", {"tencent": False})]
)
def test_silk_is_read_whatever_its_name(tmp_path, name, settings):
    (path := tmp_path / name).write_bytes(silk(**settings))
    samples = heard(path)
    assert (
        probe_duration(path)
        == len(samples) / SAMPLE_RATE
        == pytest.approx(len(SPEECH) / SAMPLE_RATE, abs=0.45)
    )
    delayed = (np.corrcoef(samples[lag : lag + 80000], SPEECH[:80000])[0, 1] for lag in range(200))
    assert max(delayed) > 0.8


def test_cut_silk_gives_what_is_readable(tmp_path):
    (path := tmp_path / "a.silk").write_bytes(silk()[:9001])
    blocks = read_blocks(path)
    assert next(blocks).shape[1] > 2 * SAMPLE_RATE
    with pytest.raises(AudioError, match="truncated"):
        next(blocks)


def test_silk_past_the_limit_is_refused_before_decoding(tmp_path):
    (path := tmp_path / "a.silk").write_bytes(b"#!SILK_V3" + b"\1\0\0" * 600_000)
    with pytest.raises(AudioError, match="at most 3 hours"):
        heard(path)


def test_silk_without_its_library_names_the_remedy(tmp_path, monkeypatch):
    (path := tmp_path / "a.amr").write_bytes(silk())
    monkeypatch.setitem(sys.modules, "pysilk", None)
    with pytest.raises(AudioError, match=r"SILK.*pip install '\.\[silk\]'"):
        heard(path)


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="Pipes have no paths here.")
def test_raw_samples_silk_and_stale_headers_may_come_through_a_pipe(tmp_path):
    def piped(data, **options):
        reading, writing = os.pipe()

        def write():
            with os.fdopen(writing, "wb") as pipe:
                pipe.write(data)

        threading.Thread(target=write).start()
        with os.fdopen(reading):
            return heard(Path(f"/dev/fd/{reading}"), **options)

    header, _, rest = write_media(tmp_path / "a.wav", SPEECH).read_bytes().partition(b"data")
    assert len(piped(rest[4:], rate=SAMPLE_RATE)) == len(SPEECH)
    assert len(piped(header + b"data" + (32000).to_bytes(4, "little") + rest[4:], rate=8000)) == len(SPEECH)
    assert len(piped(silk())) == pytest.approx(len(SPEECH), abs=320)
