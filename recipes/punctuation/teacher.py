"""Tune BERT on the same text, as a yardstick, and save it in FireRedPunc's layout."""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import AutoTokenizer, BertModel

from fangyan.finishing.punctuation import firered
from fangyan.finishing.punctuation.tokens import MARKS
from fangyan.finishing.punctuation.vocabulary import EDGE
from recipes.punctuation.fitting import CLASSES, fit, label_loss, read_corpus
from recipes.punctuation.prepare import BERT, bert_ids


class Teacher(nn.Module):
    """BERT's first `layers`, of which the last `tuned` learn. It takes and gives what the student does."""

    def __init__(self, characters: str, layers: int, tuned: int) -> None:
        super().__init__()
        self.bert = BertModel.from_pretrained(
            BERT,
            num_hidden_layers=layers,
            add_pooling_layer=False,
            hidden_dropout_prob=0.0,
            attention_probs_dropout_prob=0.0,
        ).requires_grad_(False)
        self.bert.encoder.layer[layers - tuned :].requires_grad_(True)
        self.classifier = nn.Linear(self.bert.config.hidden_size, CLASSES)
        self.tokenizer = AutoTokenizer.from_pretrained(BERT)
        self.ids = bert_ids(characters, self.tokenizer.get_vocab())

    def forward(self, ids: Tensor) -> Tensor:
        theirs, is_read = self.ids[ids[:, :-1]], ids[:, :-1] != EDGE
        theirs[:, 0], is_read[:, 0] = self.tokenizer.cls_token_id, True
        return self.classifier(self.bert(theirs, is_read).last_hidden_state)

    def save(self, folder: Path) -> None:
        self.bert.config.save_pretrained((folder / firered.CONFIG).parent)
        ids = self.tokenizer.get_vocab()
        for name in (firered.PIECES, firered.IDS):
            (folder / name).write_text("\n".join(sorted(ids, key=ids.get)), "utf-8")
        labels = [f"{mark or '<space>'} {index}\n" for index, mark in enumerate(MARKS[:CLASSES])]
        (folder / firered.LABELS).write_text("".join(labels), "utf-8")
        settings = argparse.Namespace(cls_id=self.tokenizer.cls_token_id)
        torch.save({"args": settings, "model_state_dict": self.state_dict()}, folder / firered.WEIGHTS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("output", type=Path, help="A folder.")
    parser.add_argument("--tokens", type=int, default=150_000)
    parser.add_argument("--layers", type=int, default=6)
    parser.add_argument("--tuned", type=int, default=2)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    corpus, characters = read_corpus(arguments.corpus)
    teacher = Teacher(characters, arguments.layers, arguments.tuned)
    groups = [
        {"params": [each for each in teacher.bert.parameters() if each.requires_grad], "lr": 2e-4},
        {"params": teacher.classifier.parameters(), "lr": 1e-3},
    ]
    fit(
        teacher,
        lambda ids, labels: label_loss(teacher(ids)[:, 1:], labels),
        torch.optim.AdamW(groups, fused=True),
        corpus,
        arguments.tokens,
        batch_tokens=600,
        reports=0,
    )
    teacher.save(arguments.output)


if __name__ == "__main__":
    main()
