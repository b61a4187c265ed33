"""FireRedPunc's layout with random weights, against transformers' BERT and its tokenizer."""

import argparse
import shutil

import pytest
import torch
from torch import nn
from transformers import BertConfig, BertModel, BertTokenizer

from fangyan.errors import ModelError
from fangyan.finishing.punctuation import load_punctuator
from fangyan.finishing.punctuation.tokens import MARKS, tokenise

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "\u2028", *"你好我用吗35.", "i", "##phone"]
IDS = [*PIECES[:6], *reversed(PIECES[6:])]  # The two vocabularies may differ in their order.
LABELS = ["", "，", "。", "？", "！"]


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("firered-punc")
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(IDS),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=48,
        max_position_embeddings=32,
    )
    model = nn.ModuleDict(
        {"bert": BertModel(config, add_pooling_layer=False), "classifier": nn.Linear(32, len(LABELS))}
    ).eval()
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.4)
    config.save_pretrained(folder / "chinese-lert-base")
    (folder / "chinese-lert-base/vocab.txt").write_text("\n".join(PIECES) + "\n", "utf-8")
    (folder / "chinese-bert-wwm-ext_vocab.txt").write_text("\n".join(IDS) + "\n", "utf-8")
    (folder / "out_dict").write_text("<space> 0\n， 1\n。 2\n？ 3\n！ 4\n", "utf-8")
    settings = argparse.Namespace(odim=5, cls_id=2, classifier_dropout=0.1, ignore_index=-1)
    torch.save({"args": settings, "model_state_dict": model.state_dict()}, folder / "model.pth.tar")
    return folder, model


def test_logits_equal_transformers(published):
    folder, model = published
    tokens = tokenise("你好我用iPhone 3.5猫吗").tokens
    tokenizer = BertTokenizer({piece: index for index, piece in enumerate(PIECES)})
    pieces = [tokenizer.tokenize(token) for token in tokens]
    ids = [IDS.index(piece) for word in [["[CLS]"], *pieces] for piece in word]
    last_pieces = torch.tensor([len(word) for word in pieces]).cumsum(0)
    with torch.no_grad():
        expected = model.classifier(model.bert(torch.tensor([ids])).last_hidden_state)[0, last_pieces]

    logits = load_punctuator(folder).tagger(tokens)
    assert ["i", "##phone"] in pieces
    torch.testing.assert_close(logits[:, [MARKS.index(label) for label in LABELS]], expected)
    assert logits[:, MARKS.index("、")].isneginf().all()


def test_text_longer_than_the_models_positions_keeps_its_words(published):
    text = "你好我用iPhone嗎" * 30
    finished = tokenise(load_punctuator(published[0]).punctuate(text))
    assert finished.tokens == tokenise(text).tokens
    assert finished.after[-1] in LABELS[1:]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("out_dict", None, "out_dict is missing"),
        ("out_dict", "<space> 0\n， 1\n", "lists 2 tokens"),
        ("model.pth.tar", "not weights", "damaged"),
        ("chinese-lert-base/config.json", "{}", "lacks the setting"),
        ("chinese-bert-wwm-ext_vocab.txt", "a\nb\n", "not a BERT vocabulary"),
        ("chinese-bert-wwm-ext_vocab.txt", "[UNK] 1\n你 900\n", "more tokens than the model"),
    ],
)
def test_a_broken_folder_is_explained(published, tmp_path, name, content, message):
    folder = shutil.copytree(published[0], tmp_path / "model")
    (folder / name).unlink()
    if content:
        (folder / name).write_text(content, "utf-8")
    with pytest.raises(ModelError, match=message):
        load_punctuator(folder)
