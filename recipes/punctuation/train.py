"""Train the packaged punctuation model on the file that `prepare` wrote."""

import argparse
from pathlib import Path

import torch
from torch import Tensor

from fangyan.finishing.punctuation.network import PunctuationNetwork
from fangyan.finishing.punctuation.packaged import save_packaged
from fangyan.finishing.punctuation.tokens import NONE
from fangyan.finishing.punctuation.vocabulary import EDGE
from fangyan.training.muon import AdamWithMuon
from recipes.punctuation.fitting import CLASSES, Corpus, fit, label_loss, read_corpus
from recipes.punctuation.sources import CREDIT

TOKENS = 10_000_000
WIDTH = 128
RATE = 5e-3
_HIDDEN_CHARACTERS = 0.05  # The share that training hides, as a recogniser's mistakes will.
# F1 on held-out text is best when a mark is written at less than even odds. This is added to its log odds.
_MARK_BIAS = 0.8


def sizes_for(corpus: Corpus) -> dict[str, int]:
    return {
        "tokens": len(corpus["bert.embeddings"]),
        "words": len(corpus["lexicon.keys"]),
        "classes": int(corpus["lexicon.classes"].max()) + 1,
        "width": WIDTH,
        "hidden": WIDTH,
        "layers": 2,
        "marks": CLASSES,
    }


def start(corpus: Corpus) -> PunctuationNetwork:
    """A network whose characters start at the principal components of BERT's embeddings."""
    network = PunctuationNetwork(**sizes_for(corpus))
    rows, known = corpus["bert.embeddings"].float(), corpus["bert.known"]
    rows = torch.nn.functional.normalize(rows - rows[known].mean(0))
    rows = rows @ torch.linalg.svd(rows[known], full_matrices=False).Vh[: network.embedding.shape[1]].T
    rows = torch.where(known[:, None], rows / rows[known].std(), torch.randn_like(rows) / 2)
    lexicon = {name: corpus[name] for name in ("lexicon.keys", "lexicon.classes")}
    network.load_state_dict({"embedding": rows / 2, **lexicon}, strict=False)
    return network


def train(corpus: Corpus, tokens: int, batch_tokens: int = 2500) -> PunctuationNetwork:
    network = start(corpus)

    def loss(ids: Tensor, labels: Tensor) -> Tensor:
        hidden = (torch.rand(ids.shape) < _HIDDEN_CHARACTERS) & (ids != EDGE)
        return label_loss(network(ids, hidden)[:, 1:], labels)

    matrices, others = [], []
    for name, parameter in network.named_parameters():
        (matrices if name.startswith(("lstm.weight", "pair.weight")) else others).append(parameter)
    groups = [
        {"params": matrices, "muon": True, "lr": RATE, "weight_decay": 0.05},
        {"params": others, "muon": False, "lr": RATE, "weight_decay": 0.01},
    ]
    fit(network, loss, AdamWithMuon(groups, betas=(0.9, 0.98)), corpus, tokens, batch_tokens, reports=2)
    return network


def save(network: PunctuationNetwork, corpus: Corpus, characters: str, path: Path) -> None:
    network.out.bias.data[NONE] -= _MARK_BIAS
    save_packaged(path, network.state_dict(), sizes_for(corpus), characters, CREDIT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--tokens", type=int, default=TOKENS)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    corpus, characters = read_corpus(arguments.corpus)
    save(train(corpus, arguments.tokens), corpus, characters, arguments.output)


if __name__ == "__main__":
    main()
