"""Machines unlike this one: other releases of PyTorch, containers with few cores, and old cards."""

import builtins
import os
from types import SimpleNamespace

import pytest
import torch

import fangyan
from fangyan.runtime import kernels
from fangyan.runtime.cores import set_threads, usable_cores
from fangyan.runtime.kernels import best_kernel
from fangyan.runtime.placement import choose_placement, wants_cuda

needs_int8 = pytest.mark.skipif(not best_kernel(), reason="int8 needs an x86 processor with AVX2")
CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def patch(monkeypatch):
    """Kernels are chosen afresh, under the patches and after them."""
    best_kernel.cache_clear()
    yield monkeypatch
    best_kernel.cache_clear()


def without_vnni(patch):
    patch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})


def encoded(tiny, speech, precision):
    model = fangyan.load(tiny("dolphin"), device="cpu", precision=precision).model
    [states] = model.encode([model.family.features(speech[:16_000], False)])
    return model.placement.precision, states


@needs_int8
def test_int8_outlives_pytorchs_quantised_tensors(patch, tiny, speech):
    without_vnni(patch)
    patch.delattr(torch, "_make_per_channel_quantized_tensor", raising=False)
    assert best_kernel() is kernels.NARROW_ONEDNN
    (precision, rounded), (_, exact) = (encoded(tiny, speech, each) for each in ("auto", "float32"))
    assert precision == "int8" and (rounded - exact).norm() < 0.08 * exact.norm()


@needs_int8
def test_a_kernel_that_is_gone_or_wrong_is_passed_over(patch):
    def scales_by_tensor(weight, scale):
        return kernels.NARROW_ONEDNN.pack(weight, torch.full_like(scale, scale[0]))

    patch.setattr(kernels, "ONEDNN", kernels.Kernel(127, lambda *_: torch.ops.onednn.no_such_operator))
    patch.setattr(kernels, "FBGEMM", kernels.Kernel(63, scales_by_tensor))
    assert best_kernel() is kernels.NARROW_ONEDNN


def test_with_no_kernel_the_default_is_float32(patch, tiny, speech):
    patch.delattr(torch, "_make_per_channel_quantized_tensor", raising=False)
    patch.setattr(torch.ops, "onednn", SimpleNamespace())
    assert encoded(tiny, speech, "auto")[0] == "float32"
    with pytest.raises(fangyan.UsageError, match="Use float32"):
        choose_placement("cpu", "int8")


@pytest.fixture
def container(monkeypatch, tmp_path):
    """`container("200000 100000")` is one with that `cpu.max`, on a host with 64 cores."""
    quota, real = tmp_path / "cpu.max", SimpleNamespace(open=open, exists=os.path.exists)

    def moved(path):
        return quota if path == "/sys/fs/cgroup/cpu.max" else path

    threads = SimpleNamespace(count=64)
    monkeypatch.setattr(builtins, "open", lambda path, *rest, **named: real.open(moved(path), *rest, **named))
    monkeypatch.setattr(os.path, "exists", lambda path: real.exists(moved(path)))
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads.count)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: setattr(threads, "count", count))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    return quota.write_text


@pytest.mark.skipif(os.name == "nt", reason="Windows has no control groups")
@pytest.mark.parametrize(("quota", "cores"), [("200000 100000", 2), ("50000 100000", 1), ("max 100000", 64)])
def test_threads_keep_within_a_containers_quota(container, tiny, quota, cores):
    container(quota)
    fangyan.load(tiny("dolphin"), device="cpu", precision="float32")
    assert torch.get_num_threads() == usable_cores() == cores


def test_a_count_that_the_user_chose_outranks_the_quota(container, monkeypatch):
    container("200000 100000")
    set_threads(6)
    monkeypatch.setenv("OMP_NUM_THREADS", "6")
    set_threads(None)
    assert torch.get_num_threads() == 6


def plug_in(monkeypatch, card, targets):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: targets)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: card)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Card 1")


@pytest.mark.parametrize(
    ("card", "targets"),
    [((7, 5), CUDA_13), ((8, 9), CUDA_13), ((13, 0), CUDA_13), ((9, 0), ["sm_90a"]), ((9, 4), ["gfx942"])],
)
def test_a_card_with_kernels_is_taken(monkeypatch, card, targets):
    plug_in(monkeypatch, card, targets)
    assert wants_cuda("auto", "auto") and wants_cuda("cuda", "auto")


@pytest.mark.parametrize(
    ("card", "targets"), [((6, 1), CUDA_13), ((7, 0), CUDA_13), ((12, 0), ["sm_70", "sm_80", "sm_90"])]
)
def test_a_card_without_kernels_is_passed_over(monkeypatch, caplog, card, targets):
    plug_in(monkeypatch, card, targets)
    assert choose_placement("auto", "auto").device.type == "cpu"
    assert "no kernels for the Card 1" in caplog.text
    with pytest.raises(fangyan.UsageError, match="no kernels for the Card 1"):
        choose_placement("cuda", "auto")
