"""The training loop that the teacher and the student share."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn

from fangyan.finishing.punctuation.tokens import QUESTION
from recipes.punctuation.f1 import f1
from recipes.punctuation.passages import PADDING, SOME_MARK, batches, cut

# Each source's share of the tokens that a model sees.
SHARES = {
    "kdconv": 0.14,
    "crosswoz": 0.06,
    "hkcancor": 0.06,
    "cantonese": 0.2,
    "reworded": 0.14,
    "laws": 0.08,
    "varied": 0.32,
}
CLASSES = QUESTION + 1
_ROUND = 1_000_000  # At most this many tokens are drawn at once.
_WARM_UP = 100_000  # Tokens.
_COOLING = 0.5  # The share of training over which the learning rate falls to nothing.

Corpus = dict[str, Tensor]


def read_corpus(path: Path) -> tuple[Corpus, str]:
    """The tensors that `prepare` wrote, and the vocabulary's characters."""
    with safe_open(path, "pt") as file:
        return load_file(path), file.metadata()["characters"]


def fit(
    model: nn.Module,
    loss: Callable[[Tensor, Tensor], Tensor],
    optimiser: torch.optim.Optimizer,
    corpus: Corpus,
    tokens: int,
    batch_tokens: int,
    reports: int,
) -> None:
    """Train on so many tokens. `reports` is how often to print the F1 on held-out text."""
    rates = [group["lr"] for group in optimiser.param_groups]
    seen, reported = 0, 0
    model.train()
    for ids, labels in _draw(corpus, min(tokens, _ROUND), batch_tokens):
        seen += int((labels != PADDING).sum())
        done = min(seen / tokens, 1)
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * min(seen / min(_WARM_UP, tokens / 10), 1, (1 - done) / _COOLING)
        optimiser.zero_grad()
        loss(ids, labels).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        if done * reports >= reported + 1:
            reported += 1
            print(f"{seen} tokens: {report(model.eval(), corpus)}", flush=True)
            model.train()
        if done == 1:
            return


def label_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy, in which any mark is right where the source does not say which."""
    scores = logits.float().log_softmax(-1)
    exact = scores.gather(-1, labels.clamp_min(0)[..., None])[..., 0]
    return -torch.where(labels == SOME_MARK, scores[..., 1:].logsumexp(-1), exact)[labels != PADDING].mean()


@torch.no_grad()
def report(model: nn.Module, corpus: Corpus, tokens: int = 12_000) -> str:
    """F1 by mark and by place on the start of each source's `dev` part, leaving out the passages' ends."""
    cells = []
    for name in sorted({key.rpartition(".")[0] for key in corpus if key.startswith("dev.")}):
        passages = cut(corpus, name, np.random.default_rng(0), joining=0.5)
        count = np.searchsorted(np.cumsum([len(ids) for ids, _ in passages]), tokens)
        pairs = []
        for ids, labels in batches(passages[:count], 2000):
            best = model(ids)[:, 1:-1].argmax(-1)
            judged = (labels[:, :-1] >= 0) & (labels[:, 1:] != PADDING)
            pairs.append(torch.stack([labels[:, :-1][judged], best[judged]]))
        cells.append("{} {:.1f}/{:.1f}".format(name.removeprefix("dev."), *f1(*torch.cat(pairs, 1).numpy())))
    return ", ".join(cells)


def _draw(corpus: Corpus, tokens: int, batch_tokens: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Batches without end. The text is cut afresh for each pass over it."""
    random = np.random.default_rng(0)
    pools = {source: [] for source in SHARES}
    while True:
        passages = []
        for source, pool in pools.items():
            wanted = tokens * SHARES[source]
            while wanted > 0:
                if not pool:
                    pool += cut(corpus, f"train.{source}", random, joining=0.55)
                    random.shuffle(pool)
                passages.append(pool.pop())
                wanted -= len(passages[-1][0])
        random.shuffle(passages)
        drawn = batches(passages, batch_tokens)
        random.shuffle(drawn)
        yield from drawn
