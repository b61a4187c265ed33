"""Loading is strict, explains itself, and runs nothing from the file."""

import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch

import fangyan
from fangyan.models.checkpoint import save_stored
from fangyan.models.registry import open_checkpoint


@pytest.fixture
def copy(tiny, tmp_path):
    return lambda family: shutil.copytree(tiny(family), tmp_path / family)


def edit_weights(folder, change):
    [path] = folder.glob("*.pt")
    tensors = torch.load(path)
    change(tensors)
    torch.save(tensors, path)


KEY = "decoder.decoders.1.norm2.bias"


@pytest.mark.parametrize("precision", ["float32", "auto"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop(KEY), f"lacks the tensor {KEY}"),
        (lambda tensors: tensors.update({KEY: torch.zeros(3)}), f"{KEY} has the shape"),
        (lambda tensors: tensors.update({"encoder.extra": torch.zeros(3)}), "unknown.*encoder.extra"),
    ],
)
def test_a_wrong_tensor_is_named(copy, change, message, precision):
    folder = copy("dolphin")
    edit_weights(folder, change)
    with pytest.raises(fangyan.ModelError, match=message):
        fangyan.load(folder, precision=precision)


def test_pickled_code_is_not_run(copy, tmp_path):
    marker = tmp_path / "ran"

    class Touch:
        def __reduce__(self):
            return Path.touch, (marker,)

    folder = copy("firered")
    torch.save({"args": Touch(), "model_state_dict": {}}, folder / "model.pth.tar")
    with pytest.raises(fangyan.ModelError, match="refused"):
        fangyan.load(folder)
    assert not marker.exists()


class Settings:
    def __init__(self, **values):
        vars(self).update(values)


class DictSettings(dict):
    pass


def assert_same_weights(folder, other):
    found, expected = open_checkpoint(folder).read(), open_checkpoint(other).read()
    assert found.keys() == expected.keys() and all(found[name].equal(expected[name]) for name in found)


@pytest.mark.parametrize("kind", [Settings, DictSettings])
def test_unknown_classes_in_a_pickle_become_inert_data(copy, tiny, tmp_path, kind):
    marker = tmp_path / "ran"

    class Touch:
        def __reduce__(self):
            return subprocess.call, (["touch", str(marker)],)

    path = copy("firered") / "model.pth.tar"
    package = torch.load(path, weights_only=False)
    package["args"] = kind(**vars(package["args"]), folder=Path("exp"), rate=np.float64(0.1))
    package |= {"history": defaultdict(list, loss=[1.0]), "random": np.arange(3), "hook": Touch()}
    torch.save(package, path)
    assert_same_weights(path.parent, tiny("firered"))
    assert open_checkpoint(path.parent).family.start == 3
    assert not marker.exists()


@pytest.mark.parametrize("family", ["firered", "firered_lid"])
def test_firered_tensors_that_the_makers_ignore_are_ignored(copy, tiny, family):
    path = copy(family) / "model.pth.tar"
    package = torch.load(path, weights_only=False)
    recogniser = torch.load(tiny("firered") / "model.pth.tar", weights_only=False)["model_state_dict"]
    for key, tensor in (recogniser | {"criterion.weight": torch.ones(3)}).items():
        package["model_state_dict"].setdefault(key, tensor)
    torch.save(package, path)
    assert_same_weights(path.parent, tiny(family))


@pytest.mark.parametrize("variant", [{}, {"hotword_module": True}])
def test_extra_hotword_tensors_are_ignored(tiny, tmp_path, variant):
    folder = shutil.copytree(tiny("dolphin", **variant), tmp_path / "model")
    edit_weights(folder, lambda tensors: tensors.update({"context_module.loss_head.weight": torch.ones(3)}))
    assert_same_weights(folder, tiny("dolphin", **variant))


def test_dolphin_writes_english_in_lower_case(tiny):
    assert "▁HELLO" in (tiny("dolphin") / "units.txt").read_text("utf-8")
    family = open_checkpoint(tiny("dolphin")).family
    assert b"".join(map(family.vocabulary.spell, family.vocabulary.encode("Hello"))) == b" hello"
    assert "sichuan" in family.dialects


def test_a_stored_dolphin_keeps_its_dither(tiny, tmp_path):
    checkpoint = open_checkpoint(tiny("dolphin"))
    checkpoint.family.dither = 0.5
    save_stored(tmp_path, checkpoint.family, checkpoint.read(), {})
    assert open_checkpoint(tmp_path).family.dither == 0.5


@pytest.mark.parametrize("damage", ["missing", "cut"])
@pytest.mark.parametrize(
    ("family", "pattern"),
    [
        *(("dolphin", name) for name in ("*.pt", "units.txt", "train.yaml")),
        *(("firered", name) for name in ("model.pth.tar", "dict.txt", "cmvn.ark")),
        *(("whisper", name) for name in ("model.safetensors", "tokenizer.json", "config.json")),
    ],
)
def test_a_missing_or_cut_file_is_a_model_error(copy, family, pattern, damage):
    folder = copy(family)
    [path] = folder.glob(pattern)
    if damage == "missing":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    with pytest.raises(fangyan.ModelError, match=family):
        fangyan.load(folder)


def test_a_multilingual_dolphin_is_refused_rather_than_misread(copy):
    path = copy("dolphin") / "train.yaml"
    path.write_text(path.read_text().replace("use_sdpa: true", "use_sdpa: false"))
    with pytest.raises(fangyan.ModelError, match="use_sdpa"):
        fangyan.load(path.parent)


def test_the_published_firered_statistics_are_read(shared):
    from fangyan.models.firered import read_cmvn

    mean, inverse_std = read_cmvn(shared / "checkpoints" / "fireredasr2_aed_cmvn.ark")
    assert len(mean) == 80 and 5 < mean.mean() < 20 and 0.1 < inverse_std.mean() < 1


@pytest.mark.parametrize("family", ["firered", "firered_lid"])
def test_firered_control_tokens_are_known_by_number(copy, family):
    folder = copy(family)
    expected = open_checkpoint(folder).family
    path = folder / "dict.txt"
    path.write_text(path.read_text("utf-8").replace("<sos>", "<s>").replace("<eos>", "END"), "utf-8")
    renamed = open_checkpoint(folder).family
    assert (renamed.start, renamed.rules.end, renamed.vocabulary.names) == (3, 4, expected.vocabulary.names)
