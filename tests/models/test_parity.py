"""Our modules and searches against the makers' own code, on the same random weights."""

from importlib import import_module

import numpy as np
import pytest
import torch

import fangyan
from fangyan.audio.decode import read_samples
from fangyan.audio.effects import telephone
from fangyan.audio.features import fbank
from fangyan.models.download import locate
from fangyan.models.registry import open_checkpoint
from fangyan.recognition.decoding import decode
from tests.oracles import dolphin
from tests.oracles import whisper as makers
from tests.oracles.compare import differences, our_tokens
from tests.oracles.fbank import kaldi_fbank

VARIANTS = {
    "dolphin": ("dolphin", {"hotword_module": True}),
    "dolphin-streaming": ("dolphin", {"causal": True, "seed": 1}),
    "dolphin-prompt": ("dolphin", {"prompt": True, "seed": 2}),
    "firered": ("firered", {}),
    "whisper-80": ("whisper", {}),
    "whisper-128": ("whisper", {"bands": 128}),
}


@pytest.fixture(scope="module")
def pair(tiny):
    def load(name):
        family, variant = VARIANTS[name]
        folder = tiny(family, **variant)
        oracle = import_module(f"tests.oracles.{family}").load(folder)
        return fangyan.load(folder, device="cpu", precision="float32").model, oracle

    return load


@pytest.fixture(scope="module")
def clips(speech):
    # Noise stands in for a microphone: on digital silence, filterbanks differ in their rounding alone.
    noisy = speech + np.random.default_rng(0).normal(0, 1e-3, len(speech)).astype(np.float32)
    return [noisy, noisy[8_000:40_123], noisy[30_000:90_000], noisy[50_000:66_400]]


@pytest.mark.parametrize("name", VARIANTS)
def test_outputs_match(pair, clips, name, monkeypatch):
    model, oracle = pair(name)
    if name == "firered":
        # On synthetic speech the float32 rounding of two FFT libraries alone moves features by 2e-3, so
        # both sides get one filterbank here. The next test starts from the samples.
        monkeypatch.setattr(model.family, "features", lambda samples, full_window: kaldi_fbank(samples))
    for samples in clips[:2]:
        found = differences(model, oracle, samples)
        assert max(found.values()) < 1e-3, found


def test_dolphins_features_follow_the_makers_dither(tiny, speech):
    folder = tiny("dolphin", dither=0.1)
    family, oracle = open_checkpoint(folder).family, dolphin.load(folder)
    torch.manual_seed(0)
    for samples in (np.zeros(160_000, np.float32), telephone(speech)):
        theirs, ours = oracle.features(samples), family.features(samples, False)
        # The mean of a logarithm lies below the logarithm of the mean, most in the narrowest bands.
        assert (ours - theirs).mean(0).abs().max() < 0.7 and (ours - theirs).mean().abs() < 0.3
        assert (fbank(samples) - theirs).mean(0).abs().max() > 5
        assert family.features(samples[1600:], False).allclose(ours[10:], atol=1e-3)


@pytest.mark.parametrize("name", ["dolphin", "firered"])
def test_outputs_match_on_real_speech(pair, shared, name):
    found = differences(*pair(name), read_samples(min((shared / "speech" / "mandarin").glob("*.flac"))))
    assert max(found.values()) < 1e-3, found


@pytest.mark.parametrize("name", [name for name in VARIANTS if "whisper" not in name])
def test_default_search_gives_the_same_tokens(pair, clips, name):
    model, oracle = pair(name)
    expected = [oracle.search(samples) for samples in clips]
    assert len({tuple(tokens) for tokens in expected}) > 2
    assert our_tokens(model, clips) == expected


@pytest.mark.parametrize("name", ["whisper-80", "whisper-128"])
@pytest.mark.parametrize(("beam", "method"), [(None, "beam"), (1, "greedy")])
def test_whisper_search_gives_the_same_tokens(pair, clips, name, beam, method):
    model, oracle = pair(name)
    expected = [oracle.search(samples, method) for samples in clips]
    assert all(expected)
    assert our_tokens(model, clips, beam=beam) == expected


@pytest.mark.parametrize("name", ["dolphin", "dolphin-prompt"])
@pytest.mark.parametrize(
    ("search", "method"),
    [("ctc-greedy", "ctc_greedy_search"), ("ctc-beam", "ctc_prefix_beam_search"), ("attention", "attention")],
)
def test_dolphins_other_searches_give_the_same_tokens(pair, clips, name, search, method):
    model, oracle = pair(name)
    expected = [oracle.search(samples, method, region=oracle.region(samples)) for samples in clips]
    assert our_tokens(model, clips, search=search) == expected


@pytest.mark.parametrize("name", ["dolphin", "dolphin-prompt"])
def test_dolphin_chooses_the_same_region(pair, clips, name):
    model, oracle = pair(name)
    ours = [result.region for result in decode(model, clips, fangyan.Options())]
    assert ours == [oracle.region(samples) for samples in clips]


def test_real_whisper_greedy_tokens_equal_transformers(whisper, shared):
    clips = [read_samples(path) for path in sorted((shared / "speech" / "mandarin").glob("*.flac"))[:20]]
    oracle = makers.load(locate("whisper-tiny"))
    with torch.inference_mode():
        expected = [oracle.search(samples, "greedy") for samples in clips]
    assert len(expected) == 20
    assert our_tokens(whisper("tiny", "float32").model, clips, beam=1, full_window=True) == expected
