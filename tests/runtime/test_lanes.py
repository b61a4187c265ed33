import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import fangyan
from fangyan.recognition.decoding import decode
from fangyan.runtime.kernels import best_kernel
from fangyan.runtime.lanes import side_by_side


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_even_jobs_get_a_core_each_and_a_long_one_gets_all(two_threads):
    both = threading.Barrier(2, timeout=30)

    def work(job):
        if job != "long":
            both.wait()
        return torch.get_num_threads(), torch.is_inference_mode_enabled()

    found = side_by_side(work, {"a": 10, "long": 100, "b": 9})
    assert found == {"long": (2, True), "a": (1, True), "b": (1, True)}
    with ThreadPoolExecutor(1) as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 2


def test_a_lanes_error_reaches_the_caller(two_threads):
    with pytest.raises(ZeroDivisionError):
        side_by_side(lambda job: 1 / job, {0: 1, 1: 1})
    assert side_by_side(lambda job: 1 / job, {2: 1, 1: 1}) == {2: 0.5, 1: 1}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_forked_child_gets_lanes_of_its_own(two_threads):
    def work():
        assert side_by_side(abs, {-1: 1, -2: 1}) == {-1: 1, -2: 2}

    work()
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.skipif(not best_kernel(), reason="int8 needs AVX2")
@pytest.mark.parametrize("family", ["dolphin", "firered", "whisper"])
def test_clips_in_lanes_get_the_results_that_they_get_alone(two_threads, tiny, speech, family):
    model, options = fangyan.load(tiny(family), device="cpu").model, fangyan.Options()
    clips = [speech[:16000], speech[16000:33000]]
    for samples, beside in zip(clips, decode(model, clips, options), strict=True):
        [alone] = decode(model, [samples], options)
        assert beside.hypothesis.tokens == alone.hypothesis.tokens
        assert beside.hypothesis.score == pytest.approx(alone.hypothesis.score, abs=1e-3)
