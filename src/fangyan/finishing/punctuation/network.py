"""The packaged punctuation model: a bidirectional LSTM over characters and the words that they may form."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LONGEST_WORD = 4
_ID_BITS = 15


def word_keys(ids: Tensor) -> Tensor:
    """One integer for each row of at most four token ids. No id in a word is 0, so lengths cannot clash."""
    return (ids << (_ID_BITS * torch.arange(ids.shape[-1], device=ids.device))).sum(-1)


class Lexicon(nn.Module):
    """Embeds, for each character, the class of every dictionary word that covers it, and its place there.

    A class is a part of speech and a band of frequency. It tells the model where words end and what they do,
    even if they are not in its training text.
    """

    keys: Tensor
    classes: Tensor

    def __init__(self, words: int, classes: int, width: int) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(words, dtype=torch.int64))  # Sorted.
        self.register_buffer("classes", torch.zeros(words, dtype=torch.uint8))  # 0 is for no word.
        self.table = nn.Parameter(torch.zeros(sum(range(LONGEST_WORD + 1)), classes, width))

    def forward(self, ids: Tensor) -> Tensor:
        slots = []
        for length in range(1, LONGEST_WORD + 1):
            keys = word_keys(F.pad(ids, (length - 1, length - 1), value=1).unfold(1, length, 1))
            index = torch.searchsorted(self.keys, keys).clamp_max(len(self.keys) - 1)
            found = self.classes[index] * (self.keys[index] == keys)
            slots += [found[:, place : place + ids.shape[1]] for place in range(length)]
        rows = torch.stack(slots, -1) + self.table.shape[1] * torch.arange(len(slots), device=ids.device)
        return F.embedding_bag(rows.flatten(0, 1), self.table.flatten(0, 1), mode="sum").view(*ids.shape, -1)


class PunctuationNetwork(nn.Module):
    """Maps token ids (batch, time) to the logits of the mark after each (batch, time, marks)."""

    def __init__(
        self,
        *,
        tokens: int,
        words: int,
        classes: int,
        width: int,
        hidden: int,
        layers: int,
        marks: int,
    ) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.zeros(tokens, width))
        self.lexicon = Lexicon(words, classes, width)
        self.lstm = nn.LSTM(width, hidden, layers, batch_first=True, bidirectional=True)
        # A mark lies between two tokens, so it is judged from the states of both.
        self.pair = nn.Linear(4 * hidden, hidden)
        self.out = nn.Linear(hidden, marks)

    def forward(self, ids: Tensor, hidden_characters: Tensor | None = None) -> Tensor:
        """The last id gets no logits. The `hidden_characters` of training show only their words' classes."""
        x = F.embedding(ids, self.embedding)
        if hidden_characters is not None:
            x = x.masked_fill(hidden_characters[..., None], 0)
        x = self.lstm(x + self.lexicon(ids))[0]
        return self.out(self.pair(torch.cat([x[:, :-1], x[:, 1:]], -1)).relu())
