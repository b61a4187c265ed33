import kaldi_native_fbank as knf
import numpy as np
import pytest
from transformers import WhisperFeatureExtractor

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.features import fbank, log_mel
from tests.media import example_speech, silence

SPEECH = example_speech()
NOISE = np.random.default_rng(0).uniform(-0.1, 0.1, 16000).astype(np.float32)


@pytest.mark.parametrize("samples", [SPEECH, NOISE + 0.3, NOISE[:400], NOISE[:559], NOISE[::-2], silence(1)])
def test_fbank_equals_kaldi(samples):
    options = knf.FbankOptions()
    options.frame_opts.dither = 0
    options.mel_opts.num_bins = 80
    kaldi = knf.OnlineFbank(options)
    kaldi.accept_waveform(SAMPLE_RATE, (samples * 32768).tolist())
    expected = np.stack([kaldi.get_frame(index) for index in range(kaldi.num_frames_ready)])
    np.testing.assert_allclose(fbank(samples), expected, atol=2e-3)


@pytest.mark.parametrize("bands", [80, 128])
@pytest.mark.parametrize(
    ("samples", "length"), [(SPEECH, 480_000), (NOISE, 16000), (NOISE[:7777], 9001), (silence(1), 16000)]
)
def test_log_mel_equals_transformers(samples, length, bands):
    padded = np.pad(samples, (0, length - len(samples)))
    extractor = WhisperFeatureExtractor(feature_size=bands)
    expected = extractor(padded, sampling_rate=SAMPLE_RATE, max_length=length).input_features[0].T
    np.testing.assert_allclose(log_mel(padded, bands), expected, atol=1e-4)


def test_too_few_samples_give_no_frames():
    assert fbank(NOISE[:399]).shape == (0, 80)
    assert log_mel(NOISE[:159], 128).shape == (0, 128)
