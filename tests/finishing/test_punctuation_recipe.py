import numpy as np
import pytest
import torch

from fangyan.finishing.punctuation import load_punctuator
from fangyan.finishing.punctuation.tokens import COMMA, EXCLAMATION, LIST_COMMA, NONE, QUESTION, STOP
from fangyan.finishing.punctuation.vocabulary import Vocabulary
from recipes.punctuation import train
from recipes.punctuation.f1 import f1
from recipes.punctuation.fitting import SHARES
from recipes.punctuation.passages import SOME_MARK
from recipes.punctuation.prepare import encode, label, lexicon


def test_f1_counts_marks_by_class_and_by_place():
    reference = np.array([NONE, LIST_COMMA, STOP, QUESTION, COMMA, NONE])
    hypothesis = np.array([NONE, COMMA, EXCLAMATION, STOP, NONE, COMMA])
    assert f1(reference, hypothesis) == pytest.approx((50, 75))


def test_labels_come_from_marks_and_spaces():
    assert label("來（笑）！買3.5斤 好嗎?") == (
        ["来", "买", "3.5", "斤", "好", "吗"],
        [STOP, NONE, NONE, SOME_MARK, NONE, QUESTION],
    )
    assert label("没有标点") == ([], [])


def test_the_recipe_learns_a_model_that_the_stage_can_load(tmp_path, monkeypatch):
    monkeypatch.setattr(train, "WIDTH", 16)
    monkeypatch.setattr(train, "RATE", 0.05)
    torch.manual_seed(0)
    vocabulary = Vocabulary("你好吗我很甲乙丙丁戊己庚辛壬癸")
    corpus = lexicon([("你好", 900, "l"), ("我", 9000, "r")], vocabulary)
    corpus |= {"bert.embeddings": torch.randn(len(vocabulary), 16)}
    corpus |= {"bert.known": torch.ones(len(vocabulary), dtype=torch.bool)}
    for source in SHARES:
        corpus |= encode(f"train.{source}", [label("你好吗？"), label("好，我很好。")] * 20, vocabulary)

    network = train.train(corpus, tokens=6000, batch_tokens=150)
    train.save(network, corpus, vocabulary.characters, tmp_path / "model.safetensors")
    assert (
        load_punctuator(tmp_path / "model.safetensors").punctuate("好我很好你好嗎") == "好，我很好。你好嗎？"
    )
