"""FireRedPunc, read from its makers' files."""

import json
from collections.abc import Sequence
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from torch import Tensor

from fangyan.errors import ModelError
from fangyan.finishing.punctuation.bert import BertClassifier
from fangyan.finishing.punctuation.tagger import in_windows
from fangyan.finishing.punctuation.tokens import MARKS, NONE, written_mark
from fangyan.models.pickles import read_pickle, setting
from fangyan.models.weights import NameTable, Weights, explained, within
from fangyan.nn.empty import empty_weights
from fangyan.text.vocabulary import read_units

WEIGHTS, LABELS, IDS = "model.pth.tar", "out_dict", "chinese-bert-wwm-ext_vocab.txt"
CONFIG, PIECES = "chinese-lert-base/config.json", "chinese-lert-base/vocab.txt"

_NAMES: NameTable = {
    "tokens": "bert.embeddings.word_embeddings",
    "positions": "bert.embeddings.position_embeddings",
    "token_types": "bert.embeddings.token_type_embeddings",
    "norm": "bert.embeddings.LayerNorm",
    **within(
        "layers.{}",
        "bert.encoder.layer.{}",
        {
            "qkv": ("attention.self.query", "attention.self.key", "attention.self.value"),
            "out": "attention.output.dense",
            "attention_norm": "attention.output.LayerNorm",
            "up": "intermediate.dense",
            "down": "output.dense",
            "norm": "output.LayerNorm",
        },
    ),
    "classifier": "classifier",
}
_UNUSED = ("bert.pooler.", "bert.embeddings.position_ids", "bert.embeddings.token_type_ids")
_UNKNOWN = "[UNK]"


class FireRedTagger:
    """A `Tagger` that runs the model in a folder with FireRedPunc's layout."""

    def __init__(self, folder: Path) -> None:
        with explained(folder):
            config = json.loads((folder / CONFIG).read_bytes())
            package = read_pickle(folder / WEIGHTS)
            self._network = _network(config, Weights(folder / WEIGHTS, package["model_state_dict"]))
            self._first = int(setting(package["args"], "cls_id"))
            self._marks = _read_marks(folder / LABELS, self._network.classifier.out_features)
            # The makers split words by one vocabulary, and number the pieces by another.
            self._splitter = _word_pieces(_read_ids(folder / PIECES))
            self._ids = _read_ids(folder / IDS)
        if max(self._first, *self._ids.values()) >= self._network.tokens.num_embeddings:
            raise ModelError(f"{folder / IDS} lists more tokens than the model has.")

    @torch.inference_mode()
    def __call__(self, tokens: Sequence[str]) -> Tensor:
        pieces = [self._splitter.encode(token).tokens or [_UNKNOWN] for token in tokens]
        ids = [self._ids.get(piece, self._ids[_UNKNOWN]) for piece in chain.from_iterable(pieces)]
        size = self._network.positions.num_embeddings - 1
        # The mark after a word is that of its last piece.
        logits = in_windows(self._read, ids, size, size // 16)[[n - 1 for n in accumulate(map(len, pieces))]]
        return torch.stack([logits[:, self._marks == mark].logsumexp(1) for mark in range(len(MARKS))], 1)

    def _read(self, ids: list[int]) -> Tensor:
        # The model was trained with [CLS] first, and no [SEP] last.
        return self._network(torch.tensor([[self._first, *ids]]))[0, 1:]


def _network(config: dict[str, Any], weights: Weights) -> BertClassifier:
    if (activation := config.get("hidden_act", "gelu")) != "gelu":
        raise ModelError(f"{weights.path} uses the activation {activation}. Only gelu is supported.")
    with empty_weights():
        network = BertClassifier(
            tokens=config["vocab_size"],
            positions=config["max_position_embeddings"],
            token_types=config["type_vocab_size"],
            width=config["hidden_size"],
            heads=config["num_attention_heads"],
            hidden=config["intermediate_size"],
            layers=config["num_hidden_layers"],
            labels=len(weights["classifier.bias"]),
            norm_eps=config.get("layer_norm_eps", 1e-12),
        )
    network.load_state_dict(weights.rename(network, _NAMES, _UNUSED), assign=True)
    return network.eval()


def _read_marks(path: Path, count: int) -> Tensor:
    """Which of `MARKS` each of the model's labels is."""
    marks = [written_mark(name) for name in read_units(path, count)]
    if marks[0] != NONE or not any(marks):
        raise ModelError(f"{path} must list <space> first, and then the marks.")
    return torch.tensor(marks)


def _read_ids(path: Path) -> dict[str, int]:
    """A vocabulary with a token on each line. Its id follows it, or else is the line's number."""
    ids = {}
    for number, line in enumerate(path.read_text("utf-8-sig").split("\n")):
        if fields := [field for field in line.replace("\t", " ").split(" ") if field]:
            ids[fields[0]] = int(fields[1]) if fields[1:] else number
    if _UNKNOWN not in ids:
        raise ModelError(f"{path} is not a BERT vocabulary: it lacks {_UNKNOWN}.")
    return ids


def _word_pieces(ids: dict[str, int]) -> Tokenizer:
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token=_UNKNOWN))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return tokenizer
