import subprocess
import sys
import tracemalloc
from importlib.metadata import distribution
from itertools import pairwise

import numpy as np
import pytest
import torch
from onnxruntime import InferenceSession

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.decode import read_samples
from fangyan.audio.speech import SpeechSegmenter
from fangyan.audio.vad import CONTEXT, FRAME, load_network
from fangyan.errors import UsageError
from tests.media import example_speech, silence

SPEECH = np.trim_zeros(example_speech())
TIME = np.arange(10 * SAMPLE_RATE) / SAMPLE_RATE
NOISE = np.random.default_rng(0).normal(size=len(TIME))


@pytest.fixture(autouse=True)
def one_thread():
    """Threads that wait for each other at every LSTM step crawl on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def segment(samples, max_seconds=30, **options):
    segmenter = SpeechSegmenter(max_seconds, **options)
    return segmenter.push(samples) + segmenter.finish()


def lost_energy(samples, spans):
    outside = samples.copy()
    for span in spans:
        outside[span.start : span.end] = 0
    return np.square(outside).sum() / np.square(samples).sum()


def test_the_network_equals_the_published_model():
    published = InferenceSession(distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx"))
    samples = torch.from_numpy(np.r_[silence(0.5), SPEECH][: 100 * FRAME])
    windows = torch.cat([torch.zeros(CONTEXT), samples]).unfold(0, CONTEXT + FRAME, FRAME)
    memory, scores = np.zeros((2, 1, 128), np.float32), []
    for window in windows.numpy():
        score, memory = published.run(
            None, {"input": window[None], "state": memory, "sr": np.array(SAMPLE_RATE)}
        )
        scores.append(score.item())
    expected, network = torch.tensor(scores), load_network()
    features = network.encode(windows)
    early, state = network(features[:37])
    assert expected.min() < 0.1 < 0.9 < expected.max()
    torch.testing.assert_close(
        torch.cat([early, network(features[37:], state)[0]]), expected, atol=1e-4, rtol=0
    )


def test_loading_the_network_leaves_threads_and_seed_alone():
    code = (
        "import torch; from fangyan.audio.vad import load_network; torch.set_num_threads(3);"
        "seed = torch.get_rng_state(); load_network();"
        "print(torch.get_num_threads(), seed.equal(torch.get_rng_state()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["3", "True"]


@pytest.mark.parametrize("level", [0, 1e-4, 0.1])
@pytest.mark.parametrize(
    "sound",
    [
        NOISE,
        np.convolve(NOISE, np.ones(40) / 6),
        np.sin(2 * np.pi * 50 * TIME),
        *[
            sum(np.sin(2 * np.pi * pitch * k * TIME) / k for k in range(1, 20))
            for pitch in (50, 60, 100, 200)
        ],
    ],
)
def test_silence_noise_and_hum_are_not_speech(sound, level):
    assert segment(level * sound) == []


@pytest.mark.parametrize("count", [0, 320])
def test_next_to_no_audio_is_not_speech(count):
    assert segment(SPEECH[4000 : 4000 + count]) == []


def test_one_syllable_is_speech():
    assert len(segment(np.r_[silence(1), SPEECH[:4800], silence(1)])) == 1


@pytest.mark.parametrize(("gap", "pause", "count"), [(5, 1, 2), (1.5, 1, 2), (0.7, 1, 1), (0.7, 0.4, 2)])
def test_only_long_pauses_split(gap, pause, count):
    phrase = SPEECH[: 2 * SAMPLE_RATE]
    samples = np.r_[phrase, silence(gap), phrase]
    spans = segment(samples, pause_seconds=pause)
    assert len(spans) == count
    assert sum(len(span.samples) for span in spans) < 2 * len(phrase) + 1.3 * SAMPLE_RATE
    assert lost_energy(samples, spans) == 0


@pytest.mark.parametrize("lead", [0, 2])
@pytest.mark.parametrize("gain", [1, 0.01])
def test_soft_and_first_sample_edges_are_kept(lead, gain):
    fade = np.minimum(1, np.arange(1, len(SPEECH) + 1) / 8000) ** 2
    [span] = segment(np.r_[silence(lead), gain * SPEECH * fade * fade[::-1], silence(lead)])
    assert span.start <= lead * SAMPLE_RATE
    assert span.end >= lead * SAMPLE_RATE + len(SPEECH) - 1600


@pytest.mark.parametrize("max_seconds", [1.5, 3, 8])
def test_long_speech_is_cut_without_losing_a_sample(max_seconds):
    samples = np.tile(SPEECH, 4)
    spans = segment(samples, max_seconds)
    assert max(len(span.samples) for span in spans) <= max_seconds * SAMPLE_RATE
    assert all(before.end <= after.start for before, after in pairwise(spans))
    assert lost_energy(samples, spans) < 1e-4
    if max_seconds == 8:
        assert np.array_equal(np.concatenate([span.samples for span in spans]), samples)
        assert all(
            samples[span.start - 160 : span.start + 160].std() < 0.1 * samples.std() for span in spans[1:]
        )


@pytest.mark.parametrize("largest", [700, 9000, 200_000])
def test_spans_do_not_depend_on_the_pushes_and_respect_settled(largest):
    samples = np.r_[silence(1), SPEECH, SPEECH, silence(3), SPEECH / 30]
    random, segmenter, spans, at = np.random.default_rng(largest), SpeechSegmenter(7), [], 0
    while at < len(samples):
        settled, piece = segmenter.settled, samples[at : at + random.integers(largest)].copy()
        found = segmenter.push(piece)
        piece[:] = 9  # Callers reuse their buffers.
        at += len(piece)
        assert all(span.start >= settled for span in found)
        assert max(settled, at - 7.1 * SAMPLE_RATE) <= segmenter.settled <= at
        spans += found
    spans += segmenter.finish()
    assert segmenter.settled == len(samples)
    assert [(s.start, s.end) for s in spans] == [(s.start, s.end) for s in segment(samples, 7)]
    assert all(np.array_equal(s.samples, samples[s.start : s.end]) and len(s.samples) for s in spans)


@pytest.mark.parametrize("block", [SPEECH, silence(6)])
def test_buffers_stay_bounded(block):
    segmenter = SpeechSegmenter(10)
    segmenter.push(block)
    tracemalloc.start()
    for _ in range(30):
        segmenter.push(block)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 6 * block.nbytes


@pytest.mark.parametrize("limits", [(0, 1), (np.nan, 1), (30, 0)])
def test_impossible_limits_are_refused(limits):
    with pytest.raises(UsageError):
        SpeechSegmenter(*limits)


def test_real_speech_is_kept_even_at_minus_40_db(shared):
    paths = sorted((shared / "speech").glob("*/*.flac"))[::12]
    for path in [*paths, shared / "speech/cantonese/cantonese_zjg_004.flac"]:
        samples = read_samples(path)
        assert lost_energy(samples, segment(samples)) < 0.01, path
        faint = np.round(samples * 327.68) / 32768
        assert lost_energy(samples, segment(faint)) < 0.05, path
