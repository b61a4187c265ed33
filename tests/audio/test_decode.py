import os
import subprocess
import sys
import tracemalloc
import wave

import numpy as np
import pytest

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.decode import array_blocks, probe_duration, read_blocks, read_samples
from fangyan.errors import AudioError
from tests.media import example_speech, silence, write_media

SPEECH = example_speech()
LONG = np.tile(SPEECH, 2)
SECONDS = len(SPEECH) / SAMPLE_RATE


def error(heard, expected):
    """The RMS difference, as a share of the expected RMS."""
    assert len(heard) >= len(expected) - 2
    count = min(len(heard), len(expected))
    return np.linalg.norm(heard[:count] - expected[:count]) / np.linalg.norm(expected)


def joined(blocks):
    return np.concatenate(list(blocks), axis=1)


@pytest.mark.parametrize(
    ("name", "channels", "settings", "tolerance"),
    [
        ("a.wav", 1, {"rate": 8000}, 0.25),
        ("a.wav", 1, {"rate": 44100}, 0.02),
        ("a.wav", 1, {"rate": 48000, "codec": "pcm_s24le"}, 0.02),
        ("a.wav", 2, {"codec": "pcm_f32le"}, 1e-6),
        ("a.wav", 1, {"codec": "pcm_u8"}, 0.06),
        ("a.wav", 1, {"rate": 8000, "codec": "pcm_mulaw"}, 0.25),
        ("a.wav", 1, {"options": {"rf64": "always"}}, 1e-3),
        ("a.aiff", 1, {}, 1e-3),
        ("a.mp3", 2, {"rate": 44100, "codec_options": {"b": "64k"}}, 0.2),
        ("a.m4a", 1, {"rate": 48000}, 0.2),
        ("a.m4a", 8, {"codec": "alac", "layout": "7.1(wide)"}, 1e-3),
        ("a.ogg", 1, {"rate": 48000}, 0.3),
        ("a.webm", 1, {"rate": 48000}, 0.3),
        ("a.mp4", 2, {"video_seconds": 20}, 0.2),
        ("a.mkv", 6, {"video_seconds": 20}, 1e-3),
        ("四川话 录音 12:30.WAV", 1, {}, 1e-3),
    ],
)
def test_every_format_gives_the_same_speech_at_the_same_time(tmp_path, name, channels, settings, tolerance):
    heard = read_samples(write_media(tmp_path / name, np.tile(SPEECH, (channels, 1)), **settings))
    assert heard.dtype == np.float32
    assert len(heard) < len(SPEECH) + 1600
    assert error(heard, SPEECH) < tolerance


@pytest.mark.parametrize("name", ["concat:a.wav", "take:1.wav", "-a %03d.wav"])
def test_relative_names_are_never_protocols(tmp_path, monkeypatch, name):
    path = write_media(tmp_path / name, SPEECH)
    monkeypatch.chdir(tmp_path)
    assert error(read_samples(path.relative_to(tmp_path)), SPEECH) < 1e-3


@pytest.mark.parametrize("name", ["list.wav", "list.m3u8", "list.ffconcat"])
@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_playlists_open_nothing_else(tmp_path, monkeypatch, name, playlist):
    monkeypatch.chdir(tmp_path)
    write_media(tmp_path / "other.ts", SPEECH)
    (tmp_path / name).write_text(playlist)
    with pytest.raises(AudioError, match="not audio"):
        read_samples(tmp_path / name)


@pytest.mark.parametrize("gains", [(0, 1), (1, -1), (0, 0, 1, 0, 0, 0), (1, 1)])
def test_mixing_keeps_speech_at_its_level(tmp_path, gains):
    heard = read_samples(write_media(tmp_path / "a.wav", np.outer(gains, LONG)))
    assert min(error(heard, LONG), error(-heard, LONG)) < 1e-3


def test_a_call_keeps_both_speakers_mixed_or_apart(tmp_path):
    call = np.stack([np.r_[SPEECH, 0 * SPEECH], np.r_[0 * SPEECH, SPEECH / 50]])
    path = write_media(tmp_path / "call.wav", call, codec="pcm_f32le")
    assert error(read_samples(path)[len(SPEECH) :], SPEECH / 50) < 1e-6
    assert np.array_equal(joined(read_blocks(path, split=True)), call)
    assert np.array_equal(read_samples(path, channel=1), call[1])
    with pytest.raises(AudioError, match="no channel 2"):
        read_samples(path, channel=2)


@pytest.mark.parametrize(
    ("name", "settings", "tolerance"),
    [
        ("a.wav", {}, 0),
        ("a.wav", {"rate": 44100}, 1e-5),
        ("a.wav", {"rate": 8000, "codec": "adpcm_ima_wav"}, 1e-5),
        ("a.flac", {"rate": 22050}, 1e-5),
        ("a.mp3", {"rate": 44100}, 1e-4),
        ("a.mp3", {"codec_options": {"abr": "1", "b": "24k"}}, 1e-4),
        ("a.m4a", {"rate": 44100, "codec_options": {"aac_pns": "0", "aac_coder": "fast"}}, 1e-4),
        ("a.ogg", {"rate": 48000}, 1e-2),
        ("a.webm", {"rate": 48000}, 1e-2),
        ("a.mkv", {"rate": 44100, "video_seconds": 12}, 1e-4),
        ("a.ts", {"rate": 44100, "video_seconds": 12}, 1e-3),
        ("a.mp4", {"video_seconds": 12, "codec_options": {"aac_pns": "0"}}, 1e-4),
    ],
)
def test_a_stretch_equals_that_slice_of_the_whole(tmp_path, name, settings, tolerance):
    path = write_media(tmp_path / name, LONG, **settings)
    whole = read_samples(path)
    for first, last in [(0, 8000), (12345, 23456), (56789, 70001), (130001, 150000), (160003, 999999)]:
        part = read_samples(path, start=first / SAMPLE_RATE, end=last / SAMPLE_RATE)
        assert len(part) == len(whole[first:last])
        assert error(part, whole[first:last]) <= tolerance


def write_hours(path, hours):
    """A sparse WAV of silence with the speech at its very end."""
    size = hours * 3600 * SAMPLE_RATE * 2
    with path.open("wb") as file:
        with wave.open(file, "wb") as header:
            header.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.seek(40)
        file.write(size.to_bytes(4, "little"))
        file.seek(44 + size - 2 * len(SPEECH))
        file.write((SPEECH * 32768).astype("<i2").tobytes())
    return path


def test_a_clip_at_the_end_of_eleven_hours_is_reached_by_seeking(tmp_path, monkeypatch):
    path = write_hours(tmp_path / "long.wav", 11)
    frames = []

    def counted(samples):
        frames.append(samples.size)
        return samples / np.float32(32768)

    monkeypatch.setattr("fangyan.audio.track.to_float", counted)
    assert probe_duration(path) == 11 * 3600
    assert error(read_samples(path, start=11 * 3600 - SECONDS), SPEECH) < 1e-3
    assert sum(frames) < len(SPEECH) + 2 * SAMPLE_RATE


def test_memory_stays_flat(tmp_path):
    path = write_hours(tmp_path / "long.wav", 11)
    tracemalloc.start()
    count = sum(block.size for block in read_blocks(path, end=600))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 600 * SAMPLE_RATE
    assert peak < 5e6


@pytest.mark.parametrize(("start", "end"), [(-1, 2), (3, 2), (np.nan, None), (60, 70), (1e30, None)])
def test_impossible_stretches_are_refused(tmp_path, start, end):
    with pytest.raises(AudioError, match=r"no stretch|before the start"):
        read_samples(write_media(tmp_path / "a.wav", SPEECH), start=start, end=end)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_late_audio_and_gaps_keep_the_clock_of_the_video(tmp_path, name):
    samples = np.r_[SPEECH, silence(1), SPEECH]
    codec = "flac" if name == "a.mkv" else "alac"
    path = write_media(tmp_path / name, samples, codec=codec, video_seconds=25, gaps={0: 2, SECONDS + 0.2: 5})
    expected = np.r_[silence(2), SPEECH, silence(6), SPEECH]
    assert error(read_samples(path), expected) < 1e-3
    for start in (1, 11, 15):
        assert error(read_samples(path, start=start), expected[start * SAMPLE_RATE :]) < 1e-3


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.wav", {}),
        ("a.wav", {"options": {"rf64": "always"}}),
        ("a.aiff", {}),
        ("a.flac", {}),
        ("a.mp3", {"rate": 48000}),
        ("a.m4a", {"options": {"movflags": "faststart"}}),
        ("a.ogg", {}),
        ("a.mkv", {}),
    ],
)
def test_truncation_is_reported_after_what_was_readable(tmp_path, name, settings):
    path = write_media(tmp_path / name, LONG, **settings)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    blocks = []
    with pytest.raises(AudioError, match="truncated"):
        blocks.extend(read_blocks(path))
    assert error(joined(blocks)[0], SPEECH) < 0.3
    assert len(read_samples(path, start=3, end=4)) == SAMPLE_RATE


def test_unreadable_files_name_their_cause(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.mp3").write_text("<html>Not found</html>" * 99)
    (tmp_path / "folder.wav").mkdir()
    write_media(tmp_path / "mute.mp4", None, video_seconds=1)
    write_media(tmp_path / "nan.wav", np.r_[SPEECH, np.nan], codec="pcm_f32le")
    (tmp_path / "cut.m4a").write_bytes(write_media(tmp_path / "a.m4a", SPEECH).read_bytes()[:9000])
    data = write_media(tmp_path / "a.flac", SPEECH).read_bytes()
    (tmp_path / "hole.flac").write_bytes(data[:40000] + bytes(9000) + data[49000:])
    causes = {
        "missing.wav": "no such file",
        "empty.wav": "empty",
        "text.mp3": "corrupt",
        "folder.wav": "directory",
        "mute.mp4": "no audio track",
        "nan.wav": "NaN",
        "cut.m4a": "truncated",
        "hole.flac": "corrupt",
    }
    for name, cause in causes.items():
        with pytest.raises(AudioError, match=f"{name}: .*{cause}"):
            read_samples(tmp_path / name)
    assert probe_duration(tmp_path / "missing.wav") is probe_duration(tmp_path / "text.mp3") is None


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_streamed_wavs_are_whole(tmp_path, size):
    path = write_media(tmp_path / "a.wav", SPEECH)
    data = bytearray(path.read_bytes())
    at = data.index(b"data") + 4
    data[4:8] = data[at : at + 4] = size.to_bytes(4, "little")
    path.write_bytes(data)
    assert error(read_samples(path), SPEECH) < 1e-3


def test_an_overestimated_mp3_duration_is_not_truncation(tmp_path):
    settings = {"options": {"write_xing": "0"}, "codec_options": {"abr": "1", "b": "64k"}}
    path = write_media(tmp_path / "a.mp3", np.r_[silence(6), SPEECH], **settings)
    heard = len(read_samples(path)) / SAMPLE_RATE
    assert heard == pytest.approx(6 + SECONDS, abs=0.2)
    assert probe_duration(path) > heard + 1


@pytest.mark.parametrize("suffix", [".mp3", ".aac", ".ts"])
@pytest.mark.parametrize("order", [1, -1])
def test_rate_and_layout_may_change_in_mid_stream(tmp_path, suffix, order):
    parts = [
        write_media(tmp_path / f"a{suffix}", SPEECH, rate=32000),
        write_media(tmp_path / f"b{suffix}", [SPEECH, SPEECH], rate=48000),
    ]
    path = tmp_path / f"joined{suffix}"
    path.write_bytes(b"".join(part.read_bytes() for part in parts[::order]))
    heard = joined(read_blocks(path, split=True))[0]
    assert len(heard) / SAMPLE_RATE == pytest.approx(2 * SECONDS, abs=0.3)
    assert np.linalg.norm(heard) == pytest.approx(np.linalg.norm(LONG), rel=0.1)


def test_a_path_may_be_a_string(example):
    assert np.array_equal(read_samples(str(example)), SPEECH)
    assert probe_duration(str(example)) == pytest.approx(SECONDS)


@pytest.mark.skipif(os.name == "nt", reason="pipes have no paths on Windows")
def test_a_pipe_is_read_unless_its_index_comes_last(tmp_path):
    def piped(name):
        with subprocess.Popen(["cat", write_media(tmp_path / name, LONG)], stdout=subprocess.PIPE) as cat:
            return read_samples(f"/dev/fd/{cat.stdout.fileno()}")

    assert error(piped("a.mkv"), LONG) < 1e-3
    with pytest.raises(AudioError, match="must be given as a file"):
        piped("a.mp4")


def test_tags_in_a_legacy_encoding_do_no_harm(tmp_path):
    path = write_media(tmp_path / "a.mp3", SPEECH, rate=48000, options={"id3v2_version": "0"})
    path.write_bytes(path.read_bytes() + b"TAG" + "方言".encode("gbk").ljust(125, b"\0"))
    assert error(read_samples(path), SPEECH) < 0.2


@pytest.mark.parametrize("rate", [16000, 44100])
def test_tiny_and_sampleless_wavs(tmp_path, rate):
    assert list(read_blocks(write_media(tmp_path / "none.wav", silence(0), rate=rate))) == []
    assert len(read_samples(write_media(tmp_path / "tiny.wav", SPEECH[:320], rate=rate))) == 320


def test_arrays_of_any_type_and_shape_agree():
    pcm = (SPEECH * 32768).astype(np.int16)
    forms = [SPEECH.astype(float), pcm, pcm.tolist(), pcm.astype(np.int32), pcm.astype(np.int32) << 16]
    for form in [*forms, SPEECH[None], SPEECH[:, None], np.c_[pcm, pcm], np.stack([SPEECH, -SPEECH])]:
        assert error(joined(array_blocks(form, 16000))[0], SPEECH) < 1e-3
    assert joined(array_blocks(np.c_[pcm, pcm], 16000, split=True)).shape == (2, len(pcm))
    assert list(array_blocks(silence(0), 16000)) == []


def test_arrays_are_resampled_without_seams():
    def tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(25 * rate) / rate)

    heard = joined(array_blocks(tone(44100), 44100))[0]
    assert len(heard) == 25 * SAMPLE_RATE
    assert np.abs(heard - tone(SAMPLE_RATE))[50:-50].max() < 1e-3


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        ([0.0, np.nan], 16000, "NaN"),
        ([0.0, np.inf], 16000, "infinite"),
        (np.zeros((2, 2, 9)), 16000, "shape"),
        (np.zeros((80, 500)), 16000, "shape"),
        (["a"], 16000, "floats or integers"),
        (SPEECH * 32768, 16000, "divide"),
        *[(SPEECH, rate, "sample rate") for rate in (0, 16, 44.1, np.nan, None, "16000")],
    ],
)
def test_bad_arrays_name_their_cause(samples, rate, cause):
    with pytest.raises(AudioError, match=cause):
        list(array_blocks(samples, rate))


def test_decoding_needs_no_torch():
    code = "import sys, fangyan.audio.decode; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
