import json

import pytest
import torch

import fangyan
from fangyan.models.registry import open_checkpoint
from fangyan.training.workspace import Workspace
from tests.training import toy


# A decoder needs far longer than a CTC head to learn where to listen.
@pytest.mark.parametrize(
    ("precision", "search", "least"),
    [("float32", "ctc-greedy", 9), ("auto", None, 7), ("float32", "attention", 3)],
)
def test_a_new_model_learns_words_and_dialects(fluent, tones, precision, search, least):
    recognizer = fangyan.load(fluent, device="cpu", precision=precision)
    results = list(
        recognizer.transcribe_many(tones.dev, detect_speech=False, search=search, punctuation="off")
    )
    rows = toy.read_rows(tones.dev)
    assert recognizer.dialects == ("dongbei", "kejia", "sichuan")
    assert [result.dialect for result in results] == [row["dialect"] for row in rows]
    assert sum(result.text == row["text"] for result, row in zip(results, rows, strict=True)) >= least


def test_the_record_and_the_logs_say_how_the_model_was_made(fluent):
    record = toy.record(fluent)
    assert [(each["use"], each["clips"]) for each in record["data"]] == [("train", 300), ("validation", 9)]
    assert record["data"][0]["dialects"] == dict.fromkeys(toy.HUMS, 100)
    assert {dialect: scores["cer"] for dialect, scores in record["validation"].items()} == dict.fromkeys(
        toy.HUMS, 0
    )
    losses = {
        each["step"]: sum(one["loss"] for one in each["dialects"].values()) for each in record["history"]
    }
    assert record["averaged_steps"] == sorted(sorted(losses, key=losses.get)[:2])
    assert str(fluent.parent.parent) not in json.dumps(record)
    assert len(toy.logged(fluent, "train/loss")) == record["steps"]
    assert toy.logged(fluent, "validation_accuracy/kejia")[-1] == 100
    assert len({path.stat().st_mode for path in fluent.glob("*.*")}) == 1
    assert not list((fluent / "training").glob("*.safetensors"))


def test_the_model_is_the_mean_of_its_checkpoints(trained, monkeypatch):
    saved, save = [], Workspace.save

    def keep(workspace, state, tensors, weights):
        saved.append(weights["ctc.weight"].detach().clone())
        save(workspace, state, tensors, weights)

    monkeypatch.setattr(Workspace, "save", keep)
    folder = trained(steps=4, checkpoints={"every": 1, "average": 3})
    assert not saved[1].equal(saved[3])
    torch.testing.assert_close(toy.weights(folder)["ctc.weight"], sum(saved[1:]) / 3, atol=1e-7, rtol=0)


def test_a_model_trained_without_labels_names_no_dialect(trained, tmp_path, example):
    recognizer = fangyan.load(trained(train=toy.write_set(tmp_path, "bare", 6, [None])), precision="float32")
    assert recognizer.dialects == ()
    assert recognizer.transcribe(example).dialect is None


@pytest.mark.parametrize("punctuation", [True, None])
def test_a_new_model_writes_punctuation_only_if_asked(trained, tones, tmp_path, punctuation):
    rows = [row | {"text": f"{row['text']}?"} for row in toy.read_rows(tones.train)[:6]]
    folder = trained(train=toy.write_rows(tmp_path / "asks.jsonl", rows), text={"punctuation": punctuation})
    names = open_checkpoint(folder).family.vocabulary.names
    assert ("？" in names) == bool(punctuation)
    assert sum(name.startswith("<DIALECT_RES_") for name in names) == 80
