"""The BERT family, written padded like any other model. Rewrites fuse it and drop the padding."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sampan import nn, ops
from sampan.core.size import Dim
from sampan.core.tensor import Tensor
from sampan.nn import functional
from sampan.text.config import EncoderConfig

# exp(-10000) is exactly 0 in float32, yet a row with every key masked stays finite.
MASKED_SCORE = -10000.0


class Widths(NamedTuple):
    """Those of one block, which pruning may have narrowed."""

    heads: int
    head_size: int
    intermediate: int


class Embeddings(nn.Layer):
    """layer_norm(word + segment + position + task): [batch, length] to [batch, length, width]."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config, width = config, config.hidden_size
        self.word = nn.Embedding(config.vocab_size, width)
        self.segment = nn.Embedding(count, width) if (count := config.type_vocab_size) else None
        self.position = nn.Embedding(config.max_position_embeddings, width)
        self.task = (
            nn.Embedding(config.task_type_vocab_size, width) if config.has_task_embeddings else None
        )
        self.norm = nn.LayerNorm(width, epsilon=config.layer_norm_eps)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)

    def forward(self, ids: Tensor, segments: Tensor) -> Tensor:
        positions = ops.arange(ids.shape[1])
        if self.config.counts_positions:
            real = (ids != self.config.padding_id).astype("int64")
            positions = real.cumsum(1) * real + self.config.padding_id
        total = self.word(ids)
        if self.segment is not None:
            total = total + self.segment(segments)
        total = total + self.position(positions)
        if self.task is not None:
            total = total + self.task(ops.full_like(ids, self.config.task_id))
        hidden: Tensor = self.dropout(self.norm(total))
        return hidden


class DistanceBias(nn.Layer):
    """MPNet's bias for each head, query and key, by the bucket that their distance falls in."""

    # Where each bucket after the first starts. From 8 on, they grow by a factor of sqrt(2).
    STARTS = (*range(1, 8), *(math.ceil(8 * 2 ** (step / 2)) for step in range(8)))

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.table = nn.Embedding(2 * (len(self.STARTS) + 1), heads)

    def forward(self, length: Dim) -> Tensor:
        ahead = ops.arange(length)[None, :] - ops.arange(length)[:, None]
        bucket = (ahead > 0).astype("int64") * (len(self.STARTS) + 1)
        for start in self.STARTS:
            bucket = bucket + (ahead.abs() >= start).astype("int64")
        bias: Tensor = self.table(bucket)
        return bias.transpose([2, 0, 1])


class SelfAttention(nn.Layer):
    """softmax(Q K^T / sqrt(head size) + biases) V for each head, then a projection."""

    def __init__(self, width: int, heads: int, head_size: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.head_size = heads, head_size
        self.qkv = nn.Linear(width, 3 * heads * head_size)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(heads * head_size, width)

    def forward(self, hidden: Tensor, biases: Sequence[Tensor]) -> Tensor:
        query, key, value = (
            part.reshape([0, 0, self.heads, self.head_size]).transpose([0, 2, 1, 3])
            for part in ops.split(self.qkv(hidden), 3, axis=-1)
        )
        scores = ops.matmul(query, key, transpose_y=True) * self.head_size**-0.5
        context = ops.matmul(self.dropout(functional.softmax(sum(biases, scores))), value)
        attended: Tensor = self.output(context.transpose([0, 2, 1, 3]).flatten(2))
        return attended


class Block(nn.Layer):
    """Attention, then a feed-forward network; each is added to its input and normalised."""

    def __init__(self, config: EncoderConfig, widths: Widths) -> None:
        super().__init__()
        width, dropout = config.hidden_size, config.attention_probs_dropout_prob
        self.attention = SelfAttention(width, widths.heads, widths.head_size, dropout)
        self.attention_norm = nn.LayerNorm(width, epsilon=config.layer_norm_eps)
        self.widen = nn.Linear(width, widths.intermediate)
        self.activation = _activation(config.hidden_act)
        self.narrow = nn.Linear(widths.intermediate, width)
        self.output_norm = nn.LayerNorm(width, epsilon=config.layer_norm_eps)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)

    def forward(self, hidden: Tensor, biases: Sequence[Tensor]) -> Tensor:
        hidden = self.attention_norm(hidden + self.dropout(self.attention(hidden, biases)))
        fed = self.narrow(self.activation(self.widen(hidden)))
        output: Tensor = self.output_norm(hidden + self.dropout(fed))
        return output


class Bert(nn.Layer):
    """Ids, mask and segments [batch, length] to hidden states whose padded rows are zero."""

    def __init__(self, config: EncoderConfig, widths: Sequence[Widths] = ()) -> None:
        super().__init__()
        self.config, heads = config, config.num_attention_heads
        whole = Widths(heads, config.hidden_size // heads, config.intermediate_size)
        self.embeddings = Embeddings(config)
        self.distance = DistanceBias(heads) if config.model_type == "mpnet" else None
        self.blocks = nn.LayerList(
            [Block(config, each) for each in widths or [whole] * config.num_hidden_layers]
        )

    def forward(self, ids: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        hidden = self.embeddings(ids, segments)
        biases = [] if self.distance is None else [self.distance(ids.shape[1])]
        biases.append((1.0 - mask.astype(hidden.dtype)[:, None, None, :]) * MASKED_SCORE)
        for block in self.blocks:
            hidden = block(hidden, biases)
        return ops.where(mask[:, :, None], hidden, 0.0).astype("float32")


def _activation(name: str) -> nn.Layer:
    if name == "relu":
        return nn.ReLU()
    return nn.GELU(approximate=name not in ("gelu", "gelu_python"))
