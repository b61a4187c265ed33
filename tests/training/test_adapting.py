import shutil

import pytest
import torch

import fangyan
from fangyan.corpus.manifest import read_manifest
from fangyan.errors import DataError, UsageError
from fangyan.models.registry import open_checkpoint
from fangyan.training import run
from fangyan.training.growth import TABLES
from fangyan.training.recipe_file import read_recipe
from fangyan.training.task import TrainingData
from fangyan.training.tasks import open_start
from fangyan.training.tuning import Tuning
from tests.training import toy

RARE = "𠊎"  # Hakka for "I", which no model here has.


@pytest.fixture
def hakka(tmp_path):
    return toy.write_set(tmp_path, "hakka", 12, ["kejia"], f"{RARE}一二三")


def build(tmp_path, manifest, **settings):
    recipe = read_recipe(toy.write_recipe(tmp_path, manifest, **settings))
    return recipe, open_start(recipe).build(TrainingData(read_manifest(manifest), []))


def changed(base, folder):
    before, after = toy.weights(base), toy.weights(folder)
    return {name for name, old in before.items() if not old.equal(after[name][: len(old)])}


@pytest.mark.parametrize("family", ["dolphin", "firered"])
def test_growth_keeps_every_old_row_and_every_old_result(tiny, tmp_path, hakka, example, family):
    base, grown = tiny(family), tmp_path / "grown"
    build(tmp_path, hakka, model=base)[1].save(grown, {})
    old, new = open_checkpoint(base).family, open_checkpoint(grown).family
    assert new.vocabulary.names == [*old.vocabulary.names, RARE]
    assert not changed(base, grown)
    assert set(new.dialects) - set(old.dialects) == ({"kejia"} if family == "dolphin" else set())
    for search in ("attention", "ctc-greedy", "rescore"):
        before, after = (
            fangyan.load(folder, device="cpu", precision="float32").transcribe(example, search=search)
            for folder in (base, grown)
        )
        assert before.text and (after.text, after.dialect) == (before.text, before.dialect)


@pytest.mark.parametrize("lora", [None, {}])
def test_a_hotword_module_is_kept_as_it_is_with_room_for_new_characters(trained, tiny, hakka, lora):
    base = tiny("dolphin", hotword_module=True)
    folder = trained(train=hakka, model=base, steps=1, lora=lora)
    table = "context.embedding.weight"
    assert len(toy.weights(folder)[table]) == len(toy.weights(base)[table]) + 1
    assert not [name for name in changed(base, folder) if name.startswith("context.")]


def test_a_run_names_the_dialects_that_it_may_forget(cli, fluent, hakka, tmp_path):
    result = cli("train", toy.write_recipe(tmp_path, hakka, model=fluent), "--check")
    assert "The data has no dongbei, sichuan." in result.err


def test_without_growth_a_new_character_is_named(trained, tiny, hakka):
    with pytest.raises(UsageError, match=RARE):
        trained(train=hakka, model=tiny("dolphin"), text={"grow": False})


def test_more_labels_than_slots_are_refused(trained, tmp_path):
    with pytest.raises(DataError, match=r"81 new dialect labels.*room for 80"):
        trained(train=toy.write_set(tmp_path, "villages", 81, [f"village{n}" for n in range(81)]))


def test_replay_keeps_the_old_dialects_and_validation_shows_each(trained, fluent, tones, tmp_path):
    new, dev = (toy.write_set(tmp_path, name, count, ["mine"]) for name, count in (("new", 24), ("more", 3)))
    settings = {
        "model": fluent,
        "data": {"validation": [dev, tones.dev]},
        "steps": 150,
        "batch": {"clips": 8},
        "optimizer": {"rate": 1e-2},
        "loss": {"dialect": 3},
    }
    alone = toy.record(trained("alone", new, **settings))
    replayed = toy.record(trained("replayed", [new, {"manifest": tones.train, "share": 0.6}], **settings))

    def accuracy(scores):
        return {dialect: each["accuracy"] for dialect, each in scores.items()}

    assert accuracy(alone["history"][0]["dialects"]) == dict.fromkeys(toy.HUMS, 100) | {"mine": 0}
    assert accuracy(alone["validation"]) == dict.fromkeys(toy.HUMS, 0) | {"mine": 100}
    assert accuracy(replayed["validation"]) == dict.fromkeys([*toy.HUMS, "mine"], 100)
    assert "model.safetensors" in replayed["base"]["sha256"]


@pytest.mark.parametrize("family", ["dolphin", "firered", "whisper"])
def test_lora_is_merged_into_a_folder_that_stands_alone(trained, tiny, hakka, tones, tmp_path, family):
    base = shutil.copytree(tiny(family), tmp_path / "base")
    window = {"padding_seconds": 1} if family == "whisper" else {}
    dev = write_short(tmp_path, tones.dev)
    settings = {"data": {"validation": dev}, "lora": {"rank": 2}, "optimizer": {"rate": 3e-3}, **window}
    folder = trained(train=hakka, model=base, **settings)
    shutil.rmtree(base)
    before, after, names = toy.weights(tiny(family)), toy.weights(folder), changed(tiny(family), folder)
    if family == "dolphin":
        slot = open_checkpoint(folder).family.vocabulary.id("<DIALECT_RES_0>")
        for name in names & set(TABLES):
            moved = (after[name][:-1] != before[name]).reshape(len(before[name]), -1).any(1)
            assert moved.nonzero().tolist() == [[slot]], "of the old rows, only the new label's learns"
        assert {"decoder.embedding.weight", "decoder.output.weight"} <= names
        names -= set(TABLES)
    assert {"encoder", "decoder"} == {name.split(".")[0] for name in names}
    for name in names:
        assert ".blocks." in name and torch.linalg.matrix_rank(after[name] - before[name], 1e-4) <= 2
    if family != "whisper":
        for name in set(TABLES) & set(before):
            assert not torch.allclose(after[name][-1], before[name].mean(0)), "the new row learns"
    # Validation ran with the adapters in place, and a second run begins by validating the merged weights.
    again = toy.record(trained("again", hakka, model=folder, steps=1, data={"validation": dev}))
    for dialect, scores in toy.record(folder)["validation"].items():
        assert again["history"][0]["dialects"][dialect]["loss"] == pytest.approx(scores["loss"], rel=1e-4)


def write_short(folder, manifest):
    return toy.write_rows(folder / "short.jsonl", toy.read_rows(manifest)[:2])


def test_whisper_is_decoded_with_the_window_and_the_tokens_it_was_trained_on(trained, tiny, tmp_path, speech):
    old = open_checkpoint(tiny("whisper")).family
    forbidden = old.settings.suppressed[0]
    manifest = toy.write_set(
        tmp_path, "odd", 6, characters="一二三" + old.vocabulary.spell(forbidden).decode()
    )
    new = open_checkpoint(trained(train=manifest, model=tiny("whisper"), padding_seconds=2)).family
    assert len(new.features(speech[:16000], full_window=False)) == 300
    assert forbidden not in new.rules.suppressed and old.settings.suppressed[1] in new.rules.suppressed


def test_frozen_parts_wait_for_their_stage(trained, tiny, tones, tmp_path):
    freeze = [{"parts": "encoder", "until": 0.5}, {"parts": ["stem", "encoder.blocks.[0-0]"]}]
    recipe, task = build(tmp_path, tones.train, model=tiny("dolphin"), freeze=freeze)
    tuning = Tuning(recipe, task, 10)
    upper = task.model.get_parameter("encoder.blocks.1.merge.weight")
    assert [any(each is upper for each in tuning.begin(step)) for step in (0, 4, 5, 9)] == [0, 0, 1, 1]
    names = changed(tiny("dolphin"), trained(model=tiny("dolphin"), freeze=freeze))
    assert {"encoder.blocks.1.merge.weight", "ctc.weight"} <= names
    assert not [name for name in names if name.startswith(("encoder.stem", "encoder.blocks.0"))]


def test_each_layer_has_its_rate(tiny, tones, tmp_path):
    optimizer = {"rate": 1, "layer_decay": 0.5, "rates": {"ctc": 3}, "warmup": 0.2, "schedule": "linear"}
    recipe, task = build(tmp_path, tones.train, model=tiny("firered"), optimizer=optimizer)
    tuning = Tuning(recipe, task, 10)

    def rate(name, step=1):
        tuning.begin(step)
        wanted = task.model.get_parameter(f"{name}.weight")
        return next(g["lr"] for g in tuning.optimizer.param_groups if any(p is wanted for p in g["params"]))

    layers = ["encoder.stem.out", "encoder.blocks.0.norm", "encoder.blocks.1.norm", "decoder.norm", "ctc"]
    assert [rate(name) for name in layers] == [0.25, 0.5, 1, 1, 3]
    assert [rate("decoder.norm", step) for step in (0, 2, 6)] == [0.5, 1, 0.5]


@pytest.mark.parametrize(
    ("family", "settings", "message"),
    [
        ("dolphin", {"freeze": {"parts": "encodr"}}, "no part encodr. Did you mean encoder"),
        ("dolphin", {"freeze": {"parts": "*", "until": 0.5}}, "nothing to train"),
        ("dolphin", {"lora": {"parts": "decodr"}}, "lora.parts: the model has no part decodr"),
        ("dolphin", {"streaming": {}}, "applies to a causal model"),
        ("dolphin", {"sampling": {"oversample": {"kejya": 2}}}, "Did you mean kejia"),
        ("firered_lid", {}, "writes no text.*train-identifier"),
        ("firered", {"padding_seconds": 2}, "Whisper only"),
        ("firered", {"loss": {"timestamps": 1}}, "Dolphin only"),
    ],
)
def test_settings_that_do_not_fit_the_model_are_refused(
    trained, tiny, family, settings, message, monkeypatch
):
    if "nothing to train" not in message:
        monkeypatch.setattr(run, "_drop_misfits", None)  # Before any pass over the data.
    with pytest.raises(UsageError, match=message):
        trained(model=tiny(family), **settings)
