"""BERT with a linear layer that labels each token."""

import torch.nn.functional as F
from torch import Tensor, nn

from fangyan.nn.layers import empty_table, join_heads, split_heads


class BertLayer(nn.Module):
    """Self-attention and a feed-forward block. Each is normalised after its residual sum."""

    def __init__(self, width: int, heads: int, hidden: int, norm_eps: float) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, norm_eps)
        self.up = nn.Linear(width, hidden)
        self.down = nn.Linear(hidden, width)
        self.norm = nn.LayerNorm(width, norm_eps)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = split_heads(self.qkv(x), 3, self.heads)
        x = self.attention_norm(x + self.out(join_heads(F.scaled_dot_product_attention(query, key, value))))
        return self.norm(x + self.down(F.gelu(self.up(x))))


class BertClassifier(nn.Module):
    """Maps token ids (batch, time), without padding, to logits (batch, time, labels)."""

    def __init__(
        self,
        *,
        tokens: int,
        positions: int,
        token_types: int,
        width: int,
        heads: int,
        hidden: int,
        layers: int,
        labels: int,
        norm_eps: float,
    ) -> None:
        super().__init__()
        self.tokens = empty_table(tokens, width)
        self.positions = empty_table(positions, width)
        self.token_types = empty_table(token_types, width)
        self.norm = nn.LayerNorm(width, norm_eps)
        self.layers = nn.Sequential(*(BertLayer(width, heads, hidden, norm_eps) for _ in range(layers)))
        self.classifier = nn.Linear(width, labels)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.tokens(ids) + self.positions.weight[: ids.shape[1]] + self.token_types.weight[0]
        return self.classifier(self.layers(self.norm(x)))
