"""Loading is strict, explains itself, and runs nothing from the file."""

import shutil
from pathlib import Path

import pytest
import torch

import fangyan
from fangyan.models.checkpoint import open_checkpoint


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
