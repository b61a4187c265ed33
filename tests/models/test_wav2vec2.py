import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import fangyan
from fangyan.audio.decode import read_samples
from fangyan.identification.settings import Settings
from fangyan.models.registry import locate_model
from fangyan.recognition.decoding import decode
from fangyan.training import run
from fangyan.training.recipe_file import read_recipe
from tests.models.running import placed
from tests.oracles import wav2vec2
from tests.training import toy

REAL = "facebook/wav2vec2-base-960h"


@torch.inference_mode()
def log_probs(model, *clips):
    states = model.encode([model.features(each, False) for each in clips])
    return [model.network.ctc(each).log_softmax(-1) for each in states]


@pytest.mark.parametrize("variant", wav2vec2.VARIANTS)
def test_log_probabilities_equal_transformers_alone_and_padded(tiny, speech, variant):
    folder = tiny("wav2vec2", variant=variant)
    model, clips = fangyan.load(folder, precision="float32").model, [speech[:20_011], speech[:1600]]
    for each in (model, placed(model, pads=True)):
        for ours, samples in zip(log_probs(each, *clips), clips, strict=True):
            torch.testing.assert_close(ours, wav2vec2.log_probs(folder, samples), atol=1e-3, rtol=0)
    assert model.family.vocabulary.encode("one tea") == [model.family.vocabulary.id(x) for x in "one▁tea"]


def test_it_offers_the_ctc_searches_only(tiny, example):
    recognizer = fangyan.load(tiny("wav2vec2"))
    assert recognizer.model.abilities.searches == ("ctc-greedy", "ctc-beam")
    with pytest.raises(fangyan.UsageError, match="no attention search"):
        recognizer.transcribe(example, search="attention")


def test_an_older_pickle_with_older_names_opens(tiny, speech, tmp_path):
    folder = shutil.copytree(tiny("wav2vec2"), tmp_path / "old")
    state = {
        key.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): tensor.clone()
        for key, tensor in load_file(folder / "model.safetensors").items()
    }
    (folder / "model.safetensors").unlink()
    torch.save(state, folder / "pytorch_model.bin")
    old, new = (fangyan.load(each, precision="float32").model for each in (folder, tiny("wav2vec2")))
    assert log_probs(old, speech[:8000])[0].equal(log_probs(new, speech[:8000])[0])


def test_a_pretrained_model_gets_a_vocabulary_and_learns(tiny, tmp_path):
    base, language = tiny("wav2vec2", head=False), (["none"], "一三五六")
    train, test = toy.write_set(tmp_path, "t", 60, *language), toy.write_set(tmp_path, "e", 6, *language)
    with pytest.raises(fangyan.UsageError, match="writes no text"):
        fangyan.load(base).transcribe_many(test)
    recipe = toy.write_recipe(
        tmp_path, train, model=base, steps=200, batch={"clips": 4}, optimizer={"rate": 3e-3}
    )
    model, rows = fangyan.load(run.train(read_recipe(recipe), quiet=True)).model, toy.read_rows(test)
    found = decode(model, [read_samples(Path(row["audio"])) for row in rows], fangyan.Options())
    assert sum(each.text == row["text"] for each, row in zip(found, rows, strict=True)) >= 5


def test_it_serves_as_an_identifiers_encoder(tiny, tmp_path, speech):
    rows = []
    for take in range(6):
        toy.write_wav(audio := tmp_path / f"{take}.wav", speech[take % 2 * 48_000 + 200 * take :][:38_000])
        rows.append({"key": str(take), "audio": audio, "dialect": ("early", "late")[take % 2]})
    manifest, base = toy.write_rows(tmp_path / "clips.jsonl", rows), tiny("wav2vec2", head=False)
    fangyan.train_identifier(manifest, base, tmp_path / "mine", Settings(layers=[[1]], views=0))
    found = fangyan.load_identifier(tmp_path / "mine").identify_many(manifest)
    assert [each.dialect for each in found] == [row["dialect"] for row in rows]


@pytest.mark.network
def test_real_weights_on_real_speech(shared):
    samples = read_samples(shared / "conversations/english/sample.flac", start=6, end=17)
    recognizer = fangyan.load(REAL, precision="float32")
    [ours] = log_probs(recognizer.model, samples)
    torch.testing.assert_close(ours, wav2vec2.log_probs(locate_model(REAL), samples), atol=1e-3, rtol=0)
    assert "sheila" in recognizer.transcribe(samples, 16_000, hotwords=["Sheila"]).text
    words = [word for segment in recognizer.transcribe(samples, 16_000).segments for word in segment.words]
    assert next(word.start for word in words if word.text == "i") == pytest.approx(8.916 - 6, abs=0.15)


def test_a_hotword_is_spelt_with_its_own_spaces(tiny):
    model = fangyan.load(tiny("wav2vec2"), precision="float32").model
    graph = model._biaser.compile(fangyan.Hotwords.of(["Tennis", "no hat"])).whole_graph
    texts = ("a tennis hat", "ten nis", "is no hat", "nohat")
    assert [graph.read(model.family.vocabulary.encode(each)).earned > 0 for each in texts] == [
        True,
        False,
    ] * 2
