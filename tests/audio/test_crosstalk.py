import numpy as np
import pytest

from fangyan.audio.crosstalk import without_crosstalk
from fangyan.audio.effects import change_speed, room_response
from fangyan.audio.speech import SpeechSegmenter
from tests.media import silence


def cleaned(*channels):
    rows = np.stack(channels).astype(np.float32)
    return np.concatenate(list(without_crosstalk(np.array_split(rows, 2, axis=1))), axis=1)


def spans(samples):
    segmenter = SpeechSegmenter(30)
    return (
        np.array([(each.start, each.end) for each in segmenter.push(samples) + segmenter.finish()]) / 16_000
    )


@pytest.mark.parametrize(
    ("gain", "delay", "echo"), [(0.02, 0, 0), (0.2, 80, 0), (0.05, 1600, 0), (0.05, 0, 0.3)]
)
def test_a_leak_is_not_speech(speech, gain, delay, echo):
    rng, pause = np.random.default_rng(0), silence(len(speech) / 16_000 + 2)
    one, other = np.r_[speech, pause], np.r_[pause, speech]
    path = np.r_[np.zeros(delay), room_response(echo, rng) if echo else 1] * gain

    def with_leak(own, source):
        size = len(own) + len(path)
        leak = np.fft.irfft(np.fft.rfft(source, size) * np.fft.rfft(path, size), size)[: len(own)]
        return own + leak + rng.normal(0, 1e-4, len(own))

    assert spans(with_leak(one, other)).max() > 12
    for heard, clean in zip(cleaned(with_leak(one, other), with_leak(other, one)), (one, other), strict=True):
        assert spans(heard) == pytest.approx(spans(clean), abs=0.3)


def test_a_faint_voice_of_its_own_and_a_shared_one_are_kept(speech):
    faint = np.resize(change_speed(speech[::-1], 1.2), len(speech)) * 0.03
    for channels in (speech, faint), (speech, speech * 0.8):
        assert np.array_equal(cleaned(*channels), np.stack(channels).astype(np.float32))
