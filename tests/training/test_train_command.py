import re
import shutil
from pathlib import Path

import pytest
import yaml

import fangyan
from fangyan.dialects import CHALLENGE_LABELS
from fangyan.models.catalogue import CATALOGUE
from fangyan.training import run, workspace
from fangyan.training.recipe_file import parse_changes, read_recipe
from tests.training import toy

SHIPPED = Path(__file__).parents[2] / "recipes"
RECIPES = sorted(path for path in SHIPPED.rglob("*.yaml") if "output" in yaml.safe_load(path.read_bytes()))


@pytest.fixture(scope="module")
def challenge(tmp_path_factory):
    folder = tmp_path_factory.mktemp("challenge")
    train = toy.write_set(folder, "train", 17, [*CHALLENGE_LABELS, "mandarin"])
    return train, toy.write_set(folder, "dev", 1), toy.write_set(folder, "copy", 1)


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: str(path.relative_to(SHIPPED)))
def test_every_shipped_recipe_runs_on_a_tiny_model_of_its_family(path, tiny, challenge, tmp_path):
    shipped, (train, dev, other) = read_recipe(path), challenge
    copies = toy.write_rows(tmp_path / "copies.jsonl", [toy.read_rows(other)[0] | {"original": "train0"}])
    sets = [
        {"manifest": train, "share": each.share, "converted": [copies] if each.converted else []}
        for each in shipped.data.train
    ]
    changes = {
        "output": tmp_path / "model",
        "data": {"train": sets, "validation": dev, "max_loss": shipped.data.max_loss and 1000},
        "steps": 3,
        "batch": {"clips": 4, "accumulate": min(shipped.batch.accumulate, 2)},
        "runtime.device": "cpu",
        "runtime.workers": 0,
    }
    family = CATALOGUE[shipped.model].family if shipped.model in CATALOGUE else "dolphin"
    if shipped.network:
        changes["network"] = toy.NETWORK
    else:
        changes["model"] = tiny(family, **({"causal": True} if shipped.streaming else {}))
    folder = run.train(read_recipe(path, changes), quiet=True)
    record = toy.record(folder)
    assert (record["steps"], record["skipped_updates"], record["skipped_clips"]) == (3, 0, {})
    dialects = fangyan.load(folder, device="cpu", precision="float32").dialects
    frozen = shipped.hotwords is not None and shipped.hotwords.method == "encoder"
    assert ("kejia" in dialects) == (family not in ("firered", "whisper") and not frozen)


def test_the_commands_at_the_top_of_a_recipe_train_it(cli, tiny, tmp_path, monkeypatch):
    recipe = shutil.copytree(SHIPPED, tmp_path / "recipes") / "add-my-dialect.yaml"
    for name, dialect in (("my-dialect", "kejia"), ("other-dialects", "sichuan")):
        rows = toy.read_rows(manifest := toy.write_set(tmp_path, name, 10, [dialect]))
        toy.write_rows(manifest, [row | {"speaker": row["key"]} for row in rows])
    monkeypatch.chdir(tmp_path)
    *splits, training = (line.split() for line in re.findall("#   fangyan (.*)", recipe.read_text("utf-8")))
    small = [f"--set={each}" for each in (f"model={tiny('dolphin')}", "steps=1", "runtime.workers=0")]
    for command in (*splits, training + small):
        assert (result := cli(*command)).status == 0, result.err
    assert toy.record(tmp_path / "runs" / "my-dialect")["validation"].keys() == {"kejia", "sichuan"}


@pytest.mark.parametrize("path", [path for path in RECIPES if path.parent == SHIPPED], ids=lambda p: p.name)
def test_a_recipe_reads_the_sets_that_its_commands_write(path):
    assert re.search(r"fangyan data split \S+ -o data\n", path.read_text("utf-8"))
    data = read_recipe(path).data
    firsts = [sets[0].manifest.resolve() for sets in (data.train, data.validation, data.evaluation)]
    assert firsts == [SHIPPED.parent / "data" / f"{name}.jsonl" for name in ("train", "dev", "test")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("optimiser: {rate: 1}", "Unknown key optimiser. Did you mean optimizer?"),
        ("augmentation: {noise: {snr: 1}}", "Unknown key augmentation.noise.snr. Did you mean snr_db?"),
        ("freeze: [{parts: ctc, untill: 1}]", "Unknown key freeze.0.untill. Did you mean until?"),
        ("optimizer: {rate: .nan}", "optimizer.rate: "),
        ("lora: true", "lora takes the keys rank,"),
        ("augmentation:\n  noise:", "line 6: noise has no value"),
        ("epochs: 2", "either steps or epochs"),
        ("steps: 2", "line 5: steps is given twice"),
        ("sampling: {oversample: {shanxi: 2}}", "ambiguous"),
        ("seed: [", "line"),
        ("seed: !!python/object/apply:os.getpid []", "line 5"),
    ],
)
def test_a_mistake_is_named_before_any_work(cli, tmp_path, text, message):
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(
        f"model: whisper-tiny\noutput: out\ndata: {{train: absent.jsonl}}\nsteps: 1\n{text}", "utf-8"
    )
    result = cli("train", recipe)
    assert result.status == 2 and message in result.err
    assert not (tmp_path / "out").exists()


def test_paths_are_relative_to_where_they_were_written(tmp_path):
    path = toy.write_recipe(tmp_path, "a.jsonl", model="./base", augmentation={"noise": {"folder": "noise"}})
    recipe = read_recipe(path, {"data.validation": "a.jsonl", "epochs": 2, "augmentation.speed": 0.9})
    assert (recipe.model, recipe.augmentation.noise.folder) == (tmp_path / "base", tmp_path / "noise")
    assert recipe.data.train[0].manifest == tmp_path / "a.jsonl"
    assert (recipe.data.validation[0].manifest, recipe.steps) == (Path("a.jsonl"), None)
    assert recipe.augmentation.speed == (0.9,)


def test_a_choice_may_be_in_any_case(tmp_path):
    path = toy.write_recipe(tmp_path, "A.jsonl", runtime={"device": "CPU"}, optimizer={"schedule": "Linear"})
    recipe = read_recipe(path)
    assert (recipe.runtime.device, recipe.optimizer.schedule) == ("cpu", "linear")
    assert recipe.data.train[0].manifest.name == "A.jsonl"


def test_a_finished_run_is_kept_unless_overwritten(cli, tmp_path):
    manifest = toy.write_set(tmp_path, "own", 6)
    recipe, model = toy.write_recipe(tmp_path, manifest), tmp_path / "model" / "model.safetensors"
    assert cli("train", recipe, "--check").status == 0 and not model.parent.exists()
    first = cli("train", recipe)
    assert (first.status, first.out) == (0, "") and "Step 3 of 3" in first.err
    weights = model.read_bytes()
    assert "already holds" in cli("train", recipe).err
    assert cli("train", recipe, "--set", "seed=1").status == 2
    shutil.copy(tmp_path / "own0.wav", tmp_path / "own1.wav")
    assert "another recipe, model or data" in cli("train", recipe).err
    assert model.read_bytes() == weights
    assert cli("train", recipe, "--overwrite").status == 0 and model.read_bytes() != weights


def test_no_other_folder_is_harmed(cli, tiny, tones, tmp_path, monkeypatch):
    base = shutil.copytree(tiny("dolphin"), tmp_path / "base")
    recipe = toy.write_recipe(tmp_path, tones.train, model=base)
    assert "holds the base model" in cli("train", recipe, "-o", base, "--overwrite").err
    assert "holds other files" in cli("train", recipe, "-o", tmp_path).err
    assert "is a file" in cli("train", recipe, "-o", recipe).err
    monkeypatch.setattr(workspace, "_LOCK_SECONDS", 0)
    with workspace.Workspace(tmp_path / "model").locked():
        assert "Another run" in cli("train", recipe).err


def test_null_turns_off_what_is_off_by_default():
    changes = parse_changes([f"{key}=null" for key in ("freeze", "data.validation", "sampling.oversample")])
    recipe = read_recipe(SHIPPED / "mlslabs.yaml", changes)
    assert (recipe.freeze, recipe.data.validation, recipe.sampling.oversample) == ((), (), {})
