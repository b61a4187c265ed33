import av
import numpy as np
import pytest

from fangyan.audio.decode import read_samples
from fangyan.audio.pcm import PcmReader
from fangyan.errors import AudioError
from tests.media import write_media
from tests.streaming.drive import cut


def raw_bytes(path):
    with av.open(path) as container:
        return b"".join(bytes(packet) for packet in container.demux())


def read(reader, data, *sizes):
    return np.concatenate([*map(reader.push, cut(data, *sizes)), reader.finish()])


@pytest.mark.parametrize(
    ("sample_format", "rate"),
    [
        ("s16le", 16_000),
        ("s16be", 44_100),
        ("s32le", 48_000),
        ("f32le", 22_050),
        ("u8", 16_000),
        ("mulaw", 8000),
        ("alaw", 8000),
    ],
)
def test_bytes_cut_anywhere_equal_the_file(speech, tmp_path, sample_format, rate):
    name = "a.aiff" if sample_format == "s16be" else "a.wav"
    path = write_media(tmp_path / name, speech[8000:16_000], codec=f"pcm_{sample_format}", rate=rate)
    samples = read(PcmReader(rate, sample_format), raw_bytes(path), 1, 2, 333, 0, 7)
    np.testing.assert_allclose(samples, read_samples(path), atol=1e-6)


@pytest.mark.parametrize(
    "convert", [np.asarray, np.ndarray.tolist, lambda x: x[:, None], lambda x: x / 32768]
)
def test_arrays_of_each_kind_agree(convert):
    values = np.array([0, 1, -32768, 16384], np.int16)
    assert PcmReader(16_000).push(convert(values)).tolist() == [0, 1 / 32768, -1, 0.5]


def test_the_callers_buffer_may_be_used_again():
    buffer = np.ones(10, np.float32)
    samples = PcmReader(16_000).push(buffer)
    buffer[:] = 0
    assert samples.all()


@pytest.mark.parametrize(
    ("piece", "message"),
    [
        (np.zeros((100, 2)), "its own stream"),
        (np.array([np.nan]), "NaN"),
        (np.array([12_000.0]), "16-bit"),
        (np.zeros(9, np.uint8), "sample_format"),
        ("call.wav", "shape"),
        (b"RIFF\0\0\0\0WAVE", "WAV file"),
    ],
)
def test_a_bad_piece_is_refused_and_the_stream_goes_on(piece, message):
    reader = PcmReader(16_000)
    with pytest.raises(AudioError, match=message):
        reader.push(piece)
    assert reader.push(b"\0\x40\0\xc0").tolist() == [0.5, -0.5]
