"""`fangyan train-identifier`."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.torch import load_file

import fangyan
from benchmarks.wav import write_wav
from fangyan.identification import training
from fangyan.identification.back_ends import neural_training
from fangyan.identification.settings import NeuralSettings, Settings
from fangyan.models.registry import open_checkpoint
from tests.oracles import firered

RECIPES = Path(__file__).parents[2] / "recipes" / "identifiers"


@pytest.fixture
def train(cli, corpus, tiny, tmp_path):
    """Train on the corpus's rows, as `edit` changes them."""

    def run(*options, edit=lambda rows: rows):
        rows = edit([json.loads(line) for line in corpus.read_text("utf-8").splitlines()])
        (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        common = ("--model", tiny("dolphin"), "-o", tmp_path / "out", "--views", 0)
        return cli("train-identifier", tmp_path / "rows.jsonl", *common, *options)

    return run


@pytest.fixture
def folders(corpus, tmp_path):
    """The corpus as a folder for each dialect, with the same file names in both."""
    for label, dialect in {"early": "四川话", "late": "wuyu"}.items():
        (folder := tmp_path / "set" / dialect).mkdir(parents=True)
        for take in range(3):
            shutil.copy(corpus.with_name(f"{label}{take}.wav"), folder / f"{take}.wav")
    return tmp_path / "set"


@pytest.mark.parametrize("named", [["."], ["四川话", "wuyu"]])
def test_folders_give_their_names_as_labels(folders, tiny, tmp_path, named):
    sets = [folders / name for name in named]
    fangyan.train_identifier(sets, tiny("dolphin"), tmp_path, Settings(views=0))
    record = json.loads((tmp_path / "identifier.json").read_bytes())["record"]
    assert record["clips"] == {"sichuan": 3, "wuyu": 3}
    with pytest.raises(fangyan.DataError, match="repeats the clip"):
        fangyan.train_identifier([*sets, sets[-1]], tiny("dolphin"), tmp_path / "twice")


def test_the_report_and_a_second_run_from_the_cache(train, monkeypatch):
    first = train()
    assert first.status == 0 and "Confusion" in first.out and "100.00" in first.out
    assert "optimistic for late:" in first.out
    assert train().status == 2
    monkeypatch.setattr("fangyan.models.checkpoint.NetworkCheckpoint.load", None)
    assert train("--overwrite").out == first.out


def test_damaged_features_are_made_again(train, tmp_path, monkeypatch):
    monkeypatch.setenv("FANGYAN_CACHE", str(tmp_path / "cache"))
    first = train()
    path = next((tmp_path / "cache/features").rglob("*.safetensors"))
    damaged = path.read_bytes()[:-64] + b"\x7b" * 64
    path.write_bytes(damaged)
    assert train("--overwrite").out == first.out and path.read_bytes() != damaged


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: rows[:4], "at least two labels"),
        (lambda rows: rows[:5], "late has 1"),
        (lambda rows: rows[:5] + [row | {"audio": "gone.wav"} for row in rows[5:]], "such as late1"),
    ],
)
def test_too_few_labels_or_clips_are_refused(train, tmp_path, edit, message):
    done = train(edit=edit)
    assert done.status == 1 and message in done.err and not (tmp_path / "out").exists()


def test_unreadable_and_silent_clips_are_named_and_left_out(train, tmp_path):
    write_wav(tmp_path / "quiet.wav", np.zeros(16_000))
    (tmp_path / "broken.wav").write_text("not audio")
    extra = [{"key": key, "audio": f"{key}.wav", "dialect": "late"} for key in ("quiet", "broken")]
    done = train(edit=lambda rows: rows + extra)
    assert done.status == 1 and "quiet was left out: it holds no speech" in done.err
    assert "broken was left out" in done.err
    assert fangyan.load_identifier(tmp_path / "out").dialects == ("early", "late")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--layers", "9"), "has layers 1 to"),
        (("--layers", "2-1"), "rising ranges"),
        (("--group-by", "speeker"), "Did you mean speaker"),
        (("--unfreeze", "1"), "neural only"),
    ],
)
def test_wrong_options_are_named(train, options, message):
    done = train(*options)
    assert done.status == 2 and message in done.err


def test_encoders_of_every_family_work_together(corpus, tiny, tmp_path):
    models = [tiny(family) for family in ("whisper", "qwen", "firered_lid")]
    fangyan.train_identifier(corpus, models, tmp_path, Settings(views=0), precision="float32")
    joint = fangyan.load(tiny("qwen"), identifier=tmp_path, precision="float32")
    assert [each.dialect for each in joint.identifier.identify_many(corpus)] == ["early"] * 4 + ["late"] * 4
    assert joint.transcribe(corpus.with_name("late0.wav")).dialect == "late"


@pytest.mark.parametrize("unfreeze", [0, 1])
def test_the_neural_head_learns(corpus, tiny, tmp_path, unfreeze):
    settings = Settings("neural", [[1, 2]], views=0, neural=NeuralSettings(2, 3e-3, unfreeze))
    fangyan.train_identifier(corpus, tiny("dolphin"), tmp_path, settings, precision="float32")
    results = fangyan.load_identifier(tmp_path, precision="float32").identify_many(corpus)
    assert [each.dialect for each in results] == ["early"] * 4 + ["late"] * 4

    stored, base = load_file(tmp_path / "identifier.safetensors"), open_checkpoint(tiny("dolphin")).read()
    tuned = {name.removeprefix("tuned.0."): each for name, each in stored.items() if name.startswith("tuned")}
    assert stored["classifier.branches.0.layer_logits"].any()
    assert all(name.startswith("encoder.blocks.1.") for name in tuned)
    assert any(not each.equal(base[name]) for name, each in tuned.items()) == bool(unfreeze)


@pytest.mark.parametrize(
    ("name", "models", "back_end"),
    [("scy919", ["firered-lid", "dolphin-cn-small"], "tabpfn"), ("optima", ["firered-lid"], "neural")],
)
def test_recipes_set_options_that_the_command_line_overrides(cli, monkeypatch, name, models, back_end):
    def stop(manifests, chosen, output, settings, **_):
        raise fangyan.DataError(f"{chosen} {settings.back_end} {settings.views}")

    monkeypatch.setattr(training, "train_identifier", stop)
    done = cli("train-identifier", "set", "--recipe", RECIPES / f"{name}.yaml", "-o", "out", "--views", 3)
    assert f"{models} {back_end} 3" in done.err


@pytest.mark.parametrize(
    ("text", "models", "layers"),
    [
        ("model: whisper-tiny\nlayers: [2, 4]\nviews: null", ["whisper-tiny"], [[2, 4]]),
        ("model: [near, ~/far]\nlayers: [[1, 3], 2-3]", ["{0}/near", "{0}/home/far"], [[1, 3], [2, 3]]),
    ],
)
def test_a_recipe_may_list_layers_and_name_folders(cli, monkeypatch, tmp_path, text, models, layers):
    def stop(manifests, chosen, output, settings, **_):
        raise fangyan.DataError(f"{chosen} {settings.layers} {settings.views}")

    monkeypatch.setattr(training, "train_identifier", stop)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "near").mkdir()
    (tmp_path / "recipe.yaml").write_text(text, "utf-8")
    done = cli("train-identifier", "set", "--recipe", tmp_path / "recipe.yaml", "-o", "out")
    assert f"{[each.format(tmp_path) for each in models]} {layers} None" in done.err


@pytest.mark.parametrize("recipe", sorted(RECIPES.glob("*.yaml")), ids=lambda path: path.stem)
def test_the_commands_of_each_recipe_run_on_tiny_models(cli, tiny, folders, monkeypatch, request, recipe):
    values = yaml.safe_load(recipe.read_bytes())
    names = values["model"] if isinstance(values["model"], list) else [values["model"]]
    small = [f"--model={tiny('firered_lid' if name == 'firered-lid' else 'dolphin')}" for name in names]
    if values["back_end"] == "neural":
        assert max(map(int, values["layers"].split(","))) <= firered.SIZES["full"].layers
        monkeypatch.setattr(neural_training, "_LEAST_STEPS_PER_EPOCH", 1)
        small += ["--layers=1,2", "--unfreeze=1", "--epochs=1"]
    else:
        request.getfixturevalue("random_tabpfn")
    monkeypatch.chdir(folders.parent)
    places = {"REFERENCE_SET": folders, "EVALUATION_SET": folders / "wuyu" / "0.wav"}
    places[f"recipes/identifiers/{recipe.name}"] = recipe
    lines = re.findall("#   fangyan (.*)", recipe.read_text("utf-8"))
    train, identify = ([places.get(word, word) for word in line.split()] for line in lines)
    for command in (train + small, identify):
        assert (done := cli(*command, "--precision=float32")).status == 0, done.err
    description = json.loads(Path(recipe.stem, "identifier.json").read_bytes())
    assert (description["back_end"], len(description["encoders"])) == (values["back_end"], len(names))
    assert json.loads(Path("submission", "lid.jsonl").read_bytes())["dialect"] in ("sichuan", "wuyu")


@pytest.mark.network
def test_real_speech_of_an_unheard_origin(shared, tmp_path):
    rows = [
        json.loads(line) for line in (shared / "speech" / "manifest.jsonl").read_text("utf-8").splitlines()
    ]
    rows = [row | {"audio": str(shared / "speech" / row["audio"])} for row in rows if row["duration"] < 8]

    def some(dialect, origin):
        return [row for row in rows if (row["dialect"], row["origin"]) == (dialect, origin)][:5]

    chosen = some("cantonese", "wenetspeech") + some("mandarin", "aishell")
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in chosen))
    fangyan.train_identifier(tmp_path / "rows.jsonl", "whisper-tiny", tmp_path / "out", Settings(views=1))
    results = fangyan.load_identifier(tmp_path / "out").identify_many(
        row["audio"] for row in some("cantonese", "commonvoice")
    )
    assert [each.dialect for each in results] == ["cantonese"] * 5
