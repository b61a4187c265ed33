import os
import shutil
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fangyan
from fangyan.nn.layers import DotProduct
from fangyan.runtime import prepare
from fangyan.runtime.int8 import BFloat16DotProduct, Int8Linear, PatchConv, quantise
from fangyan.runtime.kernels import FBGEMM, NARROW_ONEDNN, best_kernel

pytestmark = pytest.mark.skipif(not best_kernel(), reason="int8 needs an x86 processor with AVX2")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FANGYAN_CACHE", str(tmp_path / "cache"))
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.mark.parametrize(
    "kernel", [best_kernel(), FBGEMM, NARROW_ONEDNN], ids=["best", "without VNNI", "without FBGEMM"]
)
def test_rows_are_accurate_and_independent(kernel):
    linear = nn.Linear(256, 100)
    layer = Int8Linear(kernel, *quantise(linear.weight, kernel), linear.bias)
    rows = torch.randn(2, 9, 256) * torch.logspace(-2, 4, 9)[:, None]
    rows[0, 0] = 0
    together = layer(rows)
    assert relative_error(together[:, 3], linear(rows[:, 3])) < 0.02
    assert together[0, 0].equal(linear.bias)
    assert together[1, 2:3].equal(layer(rows[1, 2:3]))


@pytest.mark.parametrize("shape", [(3, 2, 0), ((3, 1), (2, 1), (1, 0))])
def test_patches_equal_the_convolution(shape, monkeypatch):
    monkeypatch.setattr(PatchConv, "PATCH_VALUES", 2000)
    conv, image = nn.Conv2d(8, 5, *shape), torch.randn(2, 8, 41, 9)
    torch.testing.assert_close(PatchConv(conv)(image), conv(image))


def test_bfloat16_attention_is_close(monkeypatch):
    monkeypatch.setattr(BFloat16DotProduct, "SCORES", 1000)
    parts, mask = torch.randn(3, 2, 4, 20, 16), torch.rand(2, 1, 1, 20) > 0.3
    assert relative_error(BFloat16DotProduct()(*parts, mask), DotProduct()(*parts, mask)) < 0.02


def encoded(folder, speech, precision):
    model = fangyan.load(folder, device="cpu", precision=precision).model
    return model.encode([model.features(speech, False)])[0], model.network


def test_layers_with_outliers_stay_in_float32(tiny, tmp_path, speech, monkeypatch):
    folder = shutil.copytree(tiny("dolphin"), tmp_path / "outliers")
    [path] = folder.glob("*.pt")
    tensors = torch.load(path)
    # The same function as before, but with one huge input channel in one layer and huge weights in another.
    for block, factor in ((0, 1e3), (1, 1e-3)):
        for leaf in ("weight", "bias"):
            tensors[f"encoder.encoders.{block}.norm_ff.{leaf}"][5] *= factor
        tensors[f"encoder.encoders.{block}.feed_forward.w_1.weight"][:, 5] /= factor
    torch.save(tensors, path)

    exact, _ = encoded(folder, speech, "float32")
    guarded, network = encoded(folder, speech, "int8")
    for block in network.encoder.blocks:
        assert isinstance(block.after.up, nn.Linear)
        assert isinstance(block.before.up, Int8Linear)
    assert relative_error(guarded, exact) < 0.05

    monkeypatch.setenv("FANGYAN_CACHE", str(tmp_path / "unguarded"))
    monkeypatch.setattr(prepare, "safe_replacements", lambda network, every, probes: list(every))
    assert relative_error(encoded(folder, speech, "int8")[0], exact) > 0.15


@pytest.mark.parametrize("family", ["dolphin", "firered", "whisper"])
def test_the_prepared_form_is_cached_and_mends_itself(tiny, tmp_path, speech, family, monkeypatch):
    first, _ = encoded(tiny(family), speech, "int8")
    assert F.cosine_similarity(first, encoded(tiny(family), speech, "float32")[0]).min() > 0.99
    with monkeypatch.context() as patch:
        patch.setattr(prepare, "quantise", None)
        assert encoded(tiny(family), speech, "int8")[0].equal(first)
    [path] = (tmp_path / "cache" / "int8").iterdir()
    path.write_bytes(path.read_bytes()[:5000])
    assert encoded(tiny(family), speech, "int8")[0].equal(first)


def test_changed_weights_are_prepared_again(tiny, tmp_path, speech):
    folder = shutil.copytree(tiny("dolphin"), tmp_path / "model")
    before, _ = encoded(folder, speech, "int8")
    shutil.copytree(tiny("dolphin", seed=5), folder, dirs_exist_ok=True)
    assert relative_error(encoded(folder, speech, "int8")[0], before) > 0.5


def test_a_cache_that_cannot_be_written_costs_only_time(tiny, tmp_path, speech):
    (tmp_path / "cache").write_text("a file, not a folder")
    assert fangyan.load(tiny("dolphin"), precision="int8").transcribe(speech, 16_000).text


@pytest.mark.parametrize("damage", ["zeros", "one bit", "header"])
def test_damage_inside_the_prepared_file_is_mended(tiny, tmp_path, speech, damage):
    first = encoded(tiny("dolphin"), speech, "int8")[0].clone()
    [path] = (tmp_path / "cache" / "int8").iterdir()
    whole, times = path.read_bytes(), path.stat()
    middle = len(whole) // 2
    damaged = {
        "zeros": whole[:middle] + bytes(50_000) + whole[middle + 50_000 :],
        "one bit": whole[:middle] + bytes([whole[middle] ^ 64]) + whole[middle + 1 :],
        "header": whole.replace(b'"F32"', b'"I32"', 1),
    }
    path.write_bytes(damaged[damage])
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))  # A failing disk leaves the times alone.
    assert encoded(tiny("dolphin"), speech, "int8")[0].equal(first)
    assert path.read_bytes() == whole


WRITER = """
import pathlib, sys
from fangyan.runtime import tensor_cache

def save_slowly(tensors, path, metadata):
    path.write_text("half")
    path.with_name(".tmpAb12Cd").write_text("as safetensors names its own")
    print("writing", flush=True)
    sys.stdin.read()

tensor_cache.save_file = save_slowly
tensor_cache.write_tensors(pathlib.Path(sys.argv[1], "other.safetensors"), {})
"""


def test_temporary_files_are_removed_once_their_writer_is_dead(tiny, tmp_path):
    folder = tmp_path / "cache" / "int8"
    fangyan.load(tiny("dolphin"), precision="int8")
    prepared = set(folder.iterdir())
    command = [sys.executable, "-c", WRITER, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == b"writing\n"
        fangyan.load(tiny("dolphin"), precision="int8")
        assert len(set(folder.iterdir()) - prepared) == 2
        writer.kill()
    fangyan.load(tiny("dolphin"), precision="int8")
    assert set(folder.iterdir()) == prepared
