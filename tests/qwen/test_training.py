import json
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file

import fangyan
from fangyan.audio.decode import read_samples
from fangyan.dialects import CHALLENGE_LABELS
from fangyan.errors import ModelError, UsageError
from fangyan.options import Options
from fangyan.training import run
from fangyan.training.recipe_file import read_recipe
from tests.models.running import classified
from tests.training import toy

RECIPES = Path(__file__).parents[2] / "recipes"


@pytest.fixture
def few(tones, tmp_path):
    return toy.write_rows(tmp_path / "few.jsonl", toy.read_rows(tones.train)[:6])


@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_a_tiny_model_learns_labels_and_text(fluent, tones, recognizer, precision):
    model, rows = recognizer(fluent, precision), toy.read_rows(tones.dev)
    results = list(model.transcribe_many(tones.dev, detect_speech=False, punctuation="off"))
    assert model.dialects == ("dongbei", "kejia", "sichuan")
    assert [result.dialect for result in results] == [row["dialect"] for row in rows]
    assert sum(result.text == row["text"] for result, row in zip(results, rows, strict=True)) >= 8


def test_a_label_code_is_learnt_without_transcripts(tiny, trained, tones, recognizer, tmp_path):
    rows = [row | {"text": None} for row in toy.read_rows(tones.train)[:30]]
    settings = {"loss": {"target": "label"}, "data": {"validation": tones.dev}, "optimizer": {"rate": 3e-3}}
    folder = trained(tiny("qwen"), toy.write_rows(tmp_path / "mute.jsonl", rows), steps=50, **settings)
    model, rows = recognizer(folder), toy.read_rows(tones.dev)
    named = classified(model.model, [read_samples(Path(row["audio"])) for row in rows], Options())
    heard = [each.dialect_probabilities for each in named]
    assert [max(each, key=each.get) for each in heard] == [row["dialect"] for row in rows]
    assert toy.record(folder)["validation"]["kejia"].keys() == {"loss", "accuracy"}
    with pytest.raises(UsageError, match="writes no text"):
        model.transcribe(rows[0]["audio"], detect_speech=False)


@pytest.mark.parametrize("layout", ["original", "hf"])
def test_the_baseline_changes_only_the_language_models_blocks(tiny, few, tmp_path, recognizer, layout):
    base = tiny("qwen", layout=layout)
    changes = {"model": str(base), "output": str(tmp_path / "out"), "data": {"train": str(few)}, "steps": 2}
    changes |= {"batch": {"clips": 3}, "optimizer.rate": 0.01}
    changes["runtime"] = {"device": "cpu", "workers": 0, "gradient_checkpointing": True}
    folder = run.train(read_recipe(RECIPES / "baseline.yaml", changes), quiet=True)
    before, after = (load_file(each / "model.safetensors") for each in (base, folder))
    changed = {key for key in before if not before[key].equal(after[key])}
    assert changed == {key for key in before if "_proj." in key and "audio_tower" not in key}
    assert not any("lora" in key for key in after)
    assert toy.record(folder)["base"]["sha256"].keys() == {"model.safetensors", "config.json"}
    assert recognizer(folder).dialects == ("dongbei", "kejia", "sichuan")


def test_a_model_keeps_the_labels_it_had(scripted, trained, few, recognizer):
    rows = toy.read_rows(few)
    toy.write_rows(few, [rows[0] | {"dialect": "wenzhou"}, rows[1] | {"dialect": None}])
    assert recognizer(trained(scripted("shan3xi"), few, steps=1)).dialects == (*CHALLENGE_LABELS, "wenzhou")
    toy.write_rows(few, [row | {"dialect": None} for row in rows])
    assert recognizer(trained(scripted("chinese"), few, steps=1)).dialects == ("chinese", "cantonese")


@pytest.mark.parametrize(
    ("family", "settings", "message"),
    [
        ("qwen", {"streaming": {}}, "streaming applies to a causal model"),
        ("dolphin", {"loss": {"target": "label"}}, "Qwen3-ASR only"),
    ],
)
def test_another_familys_setting_is_refused(tiny, trained, few, family, settings, message):
    with pytest.raises(UsageError, match=message):
        trained(tiny(family), few, **settings)


def test_a_later_format_is_refused(fluent, tmp_path):
    path = shutil.copytree(fluent, tmp_path / "model") / "fangyan.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"format": 99}))
    with pytest.raises(ModelError, match="Upgrade fangyan"):
        fangyan.load(path.parent)
