"""Folders that the first release wrote. If one stops opening or answers otherwise, so do users' own."""

import json
import shutil
from pathlib import Path

import pytest

import fangyan
from fangyan.errors import ModelError
from tests.training import toy

FORMAT_1 = Path(__file__).parent / "format-1"


def test_a_dolphin_still_knows_the_toy_language(tones):
    recognizer = fangyan.load(FORMAT_1 / "dolphin", device="cpu", precision="float32")
    results = recognizer.transcribe_many(
        tones.dev, detect_speech=False, search="ctc-greedy", punctuation="off"
    )
    rows = toy.read_rows(tones.dev)
    assert [(each.text, each.dialect) for each in results] == [(row["text"], row["dialect"]) for row in rows]


@pytest.mark.parametrize(
    ("name", "folder", "options"),
    [
        ("firered", "firered", {"beam": 1}),
        ("whisper", "whisper", {"beam": 1}),
        ("encoder", "hotwords", {"hotwords": {"一二": 100}, "hotword_methods": ["encoder"]}),
        ("prompt", "hotwords", {"hotwords": {"一二": 100}, "hotword_methods": ["prompt"]}),
    ],
)
def test_random_weights_give_what_they_gave(speech, name, folder, options):
    recognizer = fangyan.load(FORMAT_1 / folder, device="cpu", precision="float32")
    [segment] = recognizer.transcribe(
        speech[:16_000], 16_000, detect_speech=False, punctuation="off", **options
    ).segments
    expected = json.loads((FORMAT_1 / "results.json").read_bytes())[name]
    assert (segment.text, segment.confidence) == (
        expected["text"],
        pytest.approx(expected["confidence"], 1e-3),
    )


def test_a_qwen_keeps_its_labels(tiny, tmp_path):
    """The rest of its folder is in the makers' layout."""
    shutil.copy(FORMAT_1 / "qwen" / "fangyan.json", shutil.copytree(tiny("qwen"), tmp_path / "model"))
    assert fangyan.load(tmp_path / "model", precision="float32").dialects == ("kejia", "wuyu")


def test_an_interrupted_run_resumes(cli, example, tmp_path):
    shutil.copy(example, run := shutil.copytree(FORMAT_1 / "interrupted", tmp_path / "run"))
    assert "Resuming from step 2." in cli("train", run / "recipe.yaml").err
    assert cli("train", run / "recipe.yaml", "-o", tmp_path / "whole").status == 0
    whole = toy.logged(tmp_path / "whole", "train/loss")
    assert toy.logged(run, "train/loss") == pytest.approx(whole[2:], rel=1e-3)
    assert toy.record(run)["averaged_steps"] == [2, 4]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("fangyan.json", lambda data: data.replace(b'"format": 1', b'"format": 9'), "format 9.*Upgrade"),
        ("fangyan.json", lambda data: data.replace(b'"hidden": ', b'"hidden": 1'), "has the shape"),
        ("fangyan.json", lambda data: data[:40], "damaged"),
        ("vocabulary.json", lambda data: b'["a"]', "lists 1 tokens"),
        ("model.safetensors", lambda data: data[:-9], "damaged"),
    ],
)
def test_a_newer_or_damaged_folder_is_refused(tmp_path, name, change, message):
    folder = shutil.copytree(FORMAT_1 / "dolphin", tmp_path / "model")
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(ModelError, match=message):
        fangyan.load(folder, device="cpu", precision="float32")
