"""Encoder biasing: frames attend to a vector for each listed phrase, and mix in what they find."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

from fangyan.nn.config import ContextConfig
from fangyan.nn.layers import empty_table, join_heads, split_heads

NO_PHRASE = (0,)  # Leads every list, for the frames that match nothing.


class ContextModule(nn.Module):
    def __init__(self, config: ContextConfig, vocabulary: int, width: int) -> None:
        super().__init__()
        self.config = config
        self.embedding = empty_table(vocabulary, width)
        self.reader = nn.LSTM(width, width, config.layers, batch_first=True, bidirectional=True)
        self.summary = nn.Linear(4 * width, width)
        self.summary_norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)
        self.mix = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)

    def embed(self, phrases: Sequence[Sequence[int]]) -> Tensor:
        """(phrases, width)."""
        tokens = pad_sequence([torch.tensor(phrase) for phrase in phrases], batch_first=True)
        embedded = self.embedding(tokens.to(self.norm.weight.device))
        lengths = torch.tensor([len(phrase) for phrase in phrases])
        _, (hidden, cell) = self.reader(pack_padded_sequence(embedded, lengths, True, enforce_sorted=False))
        return self.summary_norm(self.summary(torch.cat([hidden[-1], hidden[-2], cell[-1], cell[-2]], -1)))

    def forward(self, states: Tensor, phrases: Tensor, listed: Tensor | None = None) -> Tensor:
        """Bias `states` (clips, frames, width) by embedded phrases; `listed` (clips, phrases) picks some."""
        query = split_heads(self.query(states), 1, self.config.heads)[0]
        key, value = split_heads(self.key_value(phrases).expand(len(states), -1, -1), 2, self.config.heads)
        mask = None if listed is None else listed[:, None, None]
        found = self.out(join_heads(F.scaled_dot_product_attention(query, key, value, mask)))
        return self.norm(states + self.config.scale * self.mix(found))
