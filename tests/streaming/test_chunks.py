"""The chunked encoder against the masked full pass, through real streams."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import fangyan
from fangyan.audio.features import fbank
from fangyan.models.network_model import NetworkModel
from fangyan.nn.branchformer import BranchformerEncoder
from fangyan.runtime.int8 import Int8Linear
from fangyan.runtime.kernels import best_kernel
from fangyan.streaming.stream import advance
from tests.media import silence
from tests.streaming.drive import cut, finals, run


@pytest.fixture
def finished(monkeypatch):
    """The samples and encoder output of each utterance that reaches the search."""
    seen, finish = [], NetworkModel.decode

    def spy(self, speech, states, *arguments, **keywords):
        seen.extend(zip(speech, states, strict=True))
        return finish(self, speech, states, *arguments, **keywords)

    monkeypatch.setattr(NetworkModel, "decode", spy)
    return seen


@pytest.fixture
def steps(monkeypatch):
    """For each encoder step, every utterance's frames that were cached before it, and its new ones."""
    seen, extend = [], BranchformerEncoder.extend

    def spy(self, features, caches):
        before = [cache.length for cache in caches]
        encoded = extend(self, features, caches)
        seen.append(list(zip(before, map(len, encoded), strict=True)))
        return encoded

    monkeypatch.setattr(BranchformerEncoder, "extend", spy)
    return seen


@torch.inference_mode()
def masked_pass(recognizer, samples, chunk=16):
    features = fbank(samples)
    return recognizer.model.network.encoder(features[None], torch.tensor([len(features)]), chunk)[0][0]


@pytest.mark.parametrize(
    ("chunk_ms", "sizes"),
    [
        (640, [320]),
        (640, [1, 0, 7919, 3, 25_000]),
        (640, [10**6]),
        (40, [5000]),
        (200, [777]),
        (2000, [4096]),
    ],
)
def test_chunks_equal_the_masked_pass_however_samples_are_cut(live, talk, finished, chunk_ms, sizes):
    run(live.stream(chunk_ms=chunk_ms, search="ctc-greedy"), talk, *sizes)
    assert len(finished) == 2
    for samples, states in finished:
        torch.testing.assert_close(states, masked_pass(live, samples, chunk_ms // 40), atol=1e-4, rtol=0)


@pytest.mark.skipif(not best_kernel(), reason="int8 needs an x86 processor with AVX2")
def test_int8_chunks_are_as_near_float32_as_the_int8_masked_pass(live, folder, speech, finished):
    quick = fangyan.load(folder, device="cpu", precision="int8")
    assert isinstance(quick.model.network.encoder.blocks[0].merge, Int8Linear)
    finished.clear()
    run(quick.stream(search="ctc-greedy"), speech)
    [(samples, states)] = finished
    exact = masked_pass(live, samples)
    assert (states - exact).norm() < 1.2 * (masked_pass(quick, samples) - exact).norm()


def test_waiting_chunks_are_encoded_together(live, speech, steps):
    run(live.stream(search="ctc-greedy"), speech[:70_000], 70_000)
    assert steps == [[(0, 96)], [(96, 12)]]


def test_streams_share_steps_and_keep_their_own_results(live, talk, steps, finished):
    recordings = [talk, talk[9000:], talk[::-1].copy()]
    settings = [{}, {"chunk_ms": 320, "dialect": "sichuan"}, {"search": "ctc-beam"}]
    alone = [finals(run(live.stream(**each), x)) for x, each in zip(recordings, settings, strict=True)]
    steps.clear()
    sources = {live.stream(**each): cut(x, 10_240) for x, each in zip(recordings, settings, strict=True)}
    updates = {stream: [] for stream in sources}
    while not all(stream.done for stream in sources):
        for stream, source in sources.items():
            piece = next(source, None)
            stream.end() if piece is None else stream.feed(piece)
        for stream, new in advance(sources).items():
            updates[stream] += new
    assert [finals(each) for each in updates.values()] == alone and all(alone)
    assert max(map(len, steps)) == 3


def test_s1_a_late_chunk_does_the_work_of_an_early_one(live, speech, steps):
    turn = np.concatenate([speech[:24_576], silence(1.536)])  # Whole frames of the speech detector.
    stream, work = live.stream(search="ctc-greedy"), []
    for _ in range(12):
        for piece in cut(turn, 4096):
            stream.push(piece)
            assert stream.backlog < 1
        work.append(sum(cached + new for [(cached, new)] in steps))
        steps.clear()
        assert stream._open is None and len(stream._segmenter._frames) < 20
    assert 0 < work[-1] <= 1.1 * work[1]


def test_s1_speech_without_a_pause_is_cut_so_that_caches_stay_bounded(
    live, speech, steps, finished, monkeypatch
):
    monkeypatch.setattr(live._live, "abilities", replace(live.model.abilities, max_seconds=4.0))
    endless = np.tile(speech[8000:22_000], 16)
    results = [finals(run(live.stream(search="ctc-greedy"), endless, size)) for size in (1000, 10**6)]
    assert results[0] == results[1] and len(results[0]) >= 4
    starts, ends, *_ = zip(*results[0], strict=True)
    assert starts == (0, *ends[:-1]) and ends[-1] == len(endless) / 16_000
    assert max(cached + new for step in steps for cached, new in step) <= 100
    for samples, states in finished:
        torch.testing.assert_close(states, masked_pass(live, samples), atol=1e-4, rtol=0)
