"""A file is read whole or its loss is reported, and files that are merely untidy raise no alarm."""

import random

import numpy as np
import pytest

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.convert import Resampler
from fangyan.audio.decode import probe_duration, read_blocks, read_samples
from fangyan.corpus.check import check_sets
from fangyan.corpus.clip import Clip
from fangyan.errors import AudioError
from tests.media import example_speech, silence, write_media

SPEECH = example_speech()
LONG = np.tile(SPEECH, 2)
SECONDS = len(LONG) / SAMPLE_RATE
JUNK = random.Random(0).randbytes(200_000)
FAST_AAC = {"codec": "aac", "codec_options": {"aac_coder": "fast"}}
FAST_OPUS = {"codec": "libopus", "codec_options": {"compression_level": "0"}}
FORMATS = {
    "a.ogg": FAST_OPUS,
    "a.webm": FAST_OPUS | {"options": {"cluster_time_limit": "1000"}},
    "live.webm": FAST_OPUS | {"options": {"cluster_time_limit": "1000", "live": "1"}},
    "video.mkv": {"video_seconds": 14, "options": {"cluster_time_limit": "1000"}},
    "a.aac": FAST_AAC,
    "a.mp3": {"options": {"write_xing": "0"}, "codec_options": {"b": "64k"}},
    "a.mp2": {"codec": "mp2"},
    "a.ac3": {"codec": "ac3", "rate": 32000},
    "a.wma": {"codec": "wmav2", "codec_options": {"b": "128k"}},
    "a.flv": FAST_AAC,
    "mp3.flv": {"codec": "libmp3lame", "rate": 22050},
    "video.ts": {"video_seconds": 14},
    "a.caf": {},
    "a.w64": {},
    "a.au": {},
    "a.wav": {},
}
BREAKABLE = list(FORMATS)[:-4]  # Any bytes at all are valid PCM.


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return {name: write_media(folder / name, LONG, **how).read_bytes() for name, how in FORMATS.items()}


@pytest.fixture
def read(tmp_path):
    def read(name, data):
        """The samples that a file of these bytes gives, and its error if it has one."""
        (tmp_path / name).write_bytes(data)
        rows, error = [silence(0)], None
        try:
            rows.extend(block[0] for block in read_blocks(tmp_path / name))
        except AudioError as raised:
            error = str(raised)
        return np.concatenate(rows), error

    return read


def loudness(samples):
    return np.linalg.norm(samples)


@pytest.mark.parametrize("filling", [bytes(len(JUNK)), JUNK], ids=["zeros", "noise"])
@pytest.mark.parametrize("name", BREAKABLE)
def test_a_hole_is_reported_after_the_audio_on_both_sides(whole, read, name, filling):
    data = whole[name]
    first, last = len(data) * 2 // 10, len(data) * 4 // 10
    heard, error = read(name, data[:first] + filling[: last - first] + data[last:])
    assert "corrupt (near " in error
    assert loudness(heard[-4 * SAMPLE_RATE :]) == pytest.approx(loudness(LONG[-4 * SAMPLE_RATE :]), rel=0.2)


@pytest.mark.parametrize("name", BREAKABLE)
def test_an_unfinished_download_is_reported(whole, read, name):
    half = len(whole[name]) // 2
    heard, error = read(name, whole[name][:half] + bytes(len(whole[name]) - half))
    assert "corrupt" in error
    assert len(heard) > 4 * SAMPLE_RATE


@pytest.mark.parametrize("name", ["a.caf", "a.w64", "a.au", "a.wma", "a.flv", "live.webm"])
def test_a_cut_is_reported(whole, read, name):
    heard, error = read(name, whole[name][: len(whole[name]) * 2 // 3])
    assert "truncated" in error or "corrupt" in error
    assert len(heard) > len(SPEECH)


@pytest.mark.parametrize("name", ["a.flv", "mp3.flv"])
def test_a_cut_flv_is_known_by_its_stated_size_or_its_last_tag(whole, read, name):
    data, boundary = whole[name], 13
    while boundary < len(data) // 2:
        boundary += 15 + int.from_bytes(data[boundary + 1 : boundary + 4])
    without_size = data.replace(b"filesize", b"whatever")
    for cut in (data[:boundary], data[: len(data) * 19 // 20], without_size[: boundary + 40]):
        assert "corrupt" in read(name, cut)[1]
    assert read(name, without_size)[1] is None


def test_whole_pages_or_transport_packets_that_are_lost_show_in_their_numbers(whole, read):
    pages = whole["a.ogg"].split(b"OggS")
    assert "are missing" in read("a.ogg", b"OggS".join(pages[:5] + pages[7:]))[1]
    headers = b"OggS".join(pages[:3])
    assert "start is missing" in read("a.ogg", headers + bytes(999) + b"OggS".join([b"", *pages[4:]]))[1]
    stream = whole["video.ts"]
    # A cut from the start of one audio packet to that of another leaves every frame decodable.
    starts = [at for at in range(0, len(stream), 188) if stream[at : at + 3] == b"\x47\x41\x01"]
    assert "are missing" in read("a.ts", stream[: starts[10]] + stream[starts[17] :])[1]


def test_one_bad_frame_that_may_hide_a_loss_is_mentioned(whole, read, caplog):
    data = whole["a.aac"]
    assert read("a.aac", data[: len(data) // 5] + data[len(data) // 2 :])[1] is None
    assert "may lack some audio" in caplog.text


@pytest.mark.parametrize("name", FORMATS)
def test_junk_and_tags_at_the_end_are_ordinary(whole, read, caplog, name):
    for ending in (JUNK[:700], bytes(4000), b"TAG" + bytes(125)):
        heard, error = read(name, whole[name] + ending)
        assert error is None
        assert len(heard) / SAMPLE_RATE == pytest.approx(SECONDS, abs=0.3)
    assert not caplog.text


@pytest.mark.parametrize("name", ["a.mp3", "a.aac"])
def test_large_tags_between_and_after_joined_files_are_ordinary(whole, read, caplog, name):
    id3 = b"ID3\3\0\0\0\4\0\0" + JUNK[: 2**16]
    mark = b"APETAGEX" + (2000).to_bytes(4, "little") + (2**16 + 32).to_bytes(4, "little") + bytes(16)
    heard, error = read(name, id3 + whole[name] + id3 + whole[name] + mark + JUNK[: 2**16] + mark)
    assert (error, caplog.text) == (None, "")
    assert len(heard) / SAMPLE_RATE == pytest.approx(2 * SECONDS, abs=1)


def test_chained_ogg_is_read_whole(whole, read, tmp_path):
    second = write_media(tmp_path / "b.ogg", SPEECH, **FAST_OPUS).read_bytes()
    heard, error = read("a.ogg", whole["a.ogg"] + second)
    assert error is None
    assert len(heard) == pytest.approx(3 * len(SPEECH), abs=1600)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.ogg", FAST_OPUS),
        ("a.mkv", FAST_OPUS | {"video_seconds": 20}),
        ("a.flv", FAST_AAC),
        ("a.wma", FORMATS["a.wma"]),
        ("a.ts", {"video_seconds": 20}),
        ("stuffed.ts", {"video_seconds": 20, "options": {"muxrate": "900000"}}),
        ("a.m2ts", {"codec": "ac3", "rate": 48000, "video_seconds": 20}),
    ],
)
def test_a_pause_in_the_timestamps_is_no_damage(tmp_path, name, settings):
    heard = read_samples(write_media(tmp_path / name, LONG, gaps={6: 5}, **settings))
    assert len(heard) / SAMPLE_RATE == pytest.approx(SECONDS + 5, abs=0.4)


@pytest.mark.parametrize(
    ("name", "options", "mark", "skip", "width", "order"),
    [
        ("a.wav", {}, b"data", 4, 4, "little"),
        ("a.wav", {"rf64": "always"}, b"ds64", 16, 8, "little"),
        ("a.w64", {}, b"data", 16, 8, "little"),
        ("a.aiff", {}, b"SSND", 4, 4, "big"),
        ("a.caf", {}, b"data", 4, 8, "big"),
        ("a.au", {}, b".snd", 8, 4, "big"),
    ],
)
@pytest.mark.parametrize("stated", [24, 32000])
def test_a_stale_header_hides_nothing(tmp_path, name, options, mark, skip, width, order, stated):
    path = write_media(tmp_path / name, LONG, options=options)
    expected, data = read_samples(path), bytearray(path.read_bytes())
    at = data.index(mark) + skip
    data[at : at + width] = stated.to_bytes(width, order)
    if name in ("a.wav", "a.aiff"):
        data[4:8] = bytes(4)  # The size of the whole file.
    path.write_bytes(data)
    assert np.array_equal(read_samples(path), expected)
    assert np.array_equal(read_samples(path, start=8, end=9), expected[8 * SAMPLE_RATE : 9 * SAMPLE_RATE])


def test_every_reader_sees_past_a_stale_header(whole, tmp_path):
    data, path = bytearray(whole["a.wav"]), tmp_path / "a.wav"
    at = data.index(b"data") + 4
    data[4:8], data[at : at + 4] = (96036).to_bytes(4, "little"), (96000).to_bytes(4, "little")
    path.write_bytes(data)
    assert probe_duration(path) == pytest.approx(SECONDS)
    [problem] = check_sets({"set": [Clip("a", path, duration=3)]}).problems
    assert f"{SECONDS:.2f} s of audio" in problem.detail


def test_chunks_after_the_samples_are_not_audio(whole, read):
    for ending in (b"id3 " + (5000).to_bytes(4, "little") + JUNK[:5000], b"ID3\3\0" + JUNK[:5000]):
        heard, error = read("a.wav", whole["a.wav"] + ending)
        assert (len(heard), error) == (len(LONG), None)
    assert "second recording" in read("a.wav", whole["a.wav"] * 2)[1]


@pytest.mark.parametrize("samples", [SPEECH * 32768, np.r_[SPEECH, 1e20]])
def test_floats_far_beyond_full_scale_are_the_audios_fault(tmp_path, samples):
    with pytest.raises(AudioError, match=r"must lie in -1\.\.1"):
        next(read_blocks(write_media(tmp_path / "a.wav", samples, codec="pcm_f32le")))


def test_floats_may_overshoot(tmp_path):
    assert np.array_equal(
        read_samples(write_media(tmp_path / "a.wav", SPEECH * 8, codec="pcm_f32le")), SPEECH * 8
    )


def test_long_gaps_are_zeros_that_are_never_resampled(tmp_path, monkeypatch):
    settings = {"rate": 44100, "codec": "pcm_s16le"}
    unbroken = read_samples(write_media(tmp_path / "a.mka", np.r_[SPEECH, silence(1), SPEECH], **settings))
    gaps = {len(SPEECH) / SAMPLE_RATE + 0.5: 3000}
    path = write_media(tmp_path / "b.mka", np.r_[SPEECH, silence(1), SPEECH], gaps=gaps, **settings)
    pushed, push = [], Resampler.push
    monkeypatch.setattr(Resampler, "push", lambda self, row: pushed.append(len(row)) or push(self, row))
    sounding = [(block.shape[1], block.any()) for block in read_blocks(path)]
    assert sum(size for size, _ in sounding) == pytest.approx(len(unbroken) + 3000 * SAMPLE_RATE, abs=16)
    assert sum(size for size, sounds in sounding if sounds) < 40 * SAMPLE_RATE
    assert sum(pushed) < 30 * 44100


def test_gaps_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("fangyan.audio.track._MOST_GAP_HOURS", 1)
    path = write_media(tmp_path / "a.mka", SPEECH, codec="flac", gaps={1: 3000, 2: 3000})
    with pytest.raises(AudioError, match="add up to more than 1 hours"):
        sum(1 for _ in read_blocks(path))
