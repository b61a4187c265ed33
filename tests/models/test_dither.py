"""Whatever was trained on a published Dolphin keeps the features that it was trained on."""

import json
import shutil

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import fangyan
from fangyan.audio.features import fbank
from fangyan.identification.settings import Settings
from fangyan.models.network_model import NetworkModel
from fangyan.models.registry import open_checkpoint
from fangyan.training import run
from fangyan.training.network_task import NetworkTask
from fangyan.training.recipe_file import read_recipe
from tests.streaming import drive
from tests.training import toy


@pytest.fixture
def clips(tmp_path, speech):
    rows = []
    for take in range(4):
        toy.write_wav(path := tmp_path / f"{take}.wav", speech[16_000 * take :][:32_000])
        rows.append(
            {"key": path.stem, "audio": str(path), "text": "一二", "dialect": ("wuyu", "henan")[take % 2]}
        )
    toy.write_rows(tmp_path / "clips.jsonl", rows)
    return tmp_path / "clips.jsonl"


@pytest.fixture
def base(tiny, tmp_path):
    return shutil.copytree(tiny("dolphin", dither=0.1), tmp_path / "base")


def set_dither(folder, old, new):
    path = folder / "train.yaml"
    path.write_text(path.read_text().replace(f"dither: {old}", f"dither: {new}"))


@pytest.mark.parametrize(("state_format", "dither"), [(1, 0.0), (2, 0.1)])
def test_a_run_resumes_with_its_own_features(base, clips, tmp_path, monkeypatch, state_format, dither):
    recipe = read_recipe(toy.write_recipe(tmp_path, clips, model=base, steps=2, checkpoints={"every": 1}))
    losses, seen = NetworkTask.losses, []

    def stop_once(task, batch, rng):
        seen.append(task.family.dither)
        if len(seen) == 2:
            raise KeyboardInterrupt
        return losses(task, batch, rng)

    monkeypatch.setattr(NetworkTask, "losses", stop_once)
    with pytest.raises(KeyboardInterrupt):
        run.train(recipe, quiet=True)
    if state_format == 1:
        path = recipe.output / "training" / "state.safetensors"
        with safe_open(path, "pt") as file:
            state = json.loads(file.metadata()["state"])
        del state["dither"]
        tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
        save_file(tensors, path, {"format": "1", "state": json.dumps(state)})
    run.train(recipe, quiet=True)
    assert seen == [0.1, 0.1, dither]
    assert open_checkpoint(recipe.output).family.dither == dither


def test_an_identifier_in_format_1_hears_no_dither(base, clips, tmp_path, speech, monkeypatch):
    monkeypatch.setenv("FANGYAN_CACHE", str(tmp_path / "cache"))

    def probabilities():
        recognizer = fangyan.load(base, identifier=tmp_path / "mine", precision="float32")
        return recognizer.transcribe(speech, 16_000).dialect_probabilities

    set_dither(base, 0.1, 0.0)
    fangyan.train_identifier(clips, base, tmp_path / "mine", Settings(layers=[[1]], views=0))
    as_trained = probabilities()
    set_dither(base, 0.0, 0.1)
    assert probabilities() != as_trained
    path = tmp_path / "mine" / "identifier.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 1}))
    assert probabilities() == as_trained


@torch.inference_mode()
def test_a_stream_hears_what_a_file_hears(tiny, speech, monkeypatch):
    recognizer = fangyan.load(tiny("dolphin", causal=True, dither=0.1), precision="float32")
    seen, finish = [], NetworkModel.decode

    def spy(model, clips, states, *arguments, **keywords):
        seen.extend(zip(clips, states, strict=True))
        return finish(model, clips, states, *arguments, **keywords)

    monkeypatch.setattr(NetworkModel, "decode", spy)
    drive.run(recognizer.stream(chunk_ms=640, search="ctc-greedy"), speech, 777)
    assert seen
    for samples, states in seen:
        features = fbank(samples, dither=0.1)
        whole, _ = recognizer.model.network.encoder(features[None], torch.tensor([len(features)]), 16)
        torch.testing.assert_close(states, whole[0], atol=1e-4, rtol=0)
