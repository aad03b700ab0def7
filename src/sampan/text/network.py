"""BERT and ERNIE, written padded like any other model. Rewrites fuse them and drop the padding."""

from sampan import nn, ops
from sampan.core.tensor import Tensor
from sampan.nn import functional
from sampan.text.config import EncoderConfig

# exp(-10000) is exactly 0 in float32, yet a row with every key masked stays finite.
MASKED_SCORE = -10000.0


class Embeddings(nn.Layer):
    """layer_norm(word + segment + position [+ task]): [batch, length] to [batch, length, width]."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.word = nn.Embedding(config.vocab_size, width)
        self.segment = nn.Embedding(config.type_vocab_size, width)
        self.position = nn.Embedding(config.max_position_embeddings, width)
        self.task = (
            nn.Embedding(config.task_type_vocab_size, width) if config.has_task_embeddings else None
        )
        self.norm = nn.LayerNorm(width, epsilon=config.layer_norm_eps)

    def forward(self, ids: Tensor, segments: Tensor) -> Tensor:
        positions = ops.arange(ids.shape[1])
        total = self.word(ids) + self.segment(segments) + self.position(positions)
        if self.task is not None:
            total = total + self.task(ops.zeros_like(ids))
        hidden: Tensor = self.norm(total)
        return hidden


class SelfAttention(nn.Layer):
    """softmax(Q K^T / sqrt(head size) + bias) V for each head, then a projection."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head_size = heads, width // heads
        self.qkv = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)

    def forward(self, hidden: Tensor, bias: Tensor) -> Tensor:
        query, key, value = (
            part.reshape([0, 0, self.heads, self.head_size]).transpose([0, 2, 1, 3])
            for part in ops.split(self.qkv(hidden), 3, axis=-1)
        )
        scores = ops.matmul(query, key, transpose_y=True) * self.head_size**-0.5
        context = ops.matmul(functional.softmax(scores + bias), value)
        attended: Tensor = self.output(context.transpose([0, 2, 1, 3]).flatten(2))
        return attended


class Block(nn.Layer):
    """Attention, then a feed-forward network; each is added to its input and normalised."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.attention = SelfAttention(width, config.num_attention_heads)
        self.attention_norm = nn.LayerNorm(width, epsilon=config.layer_norm_eps)
        self.widen = nn.Linear(width, config.intermediate_size)
        self.activation = _activation(config.hidden_act)
        self.narrow = nn.Linear(config.intermediate_size, width)
        self.output_norm = nn.LayerNorm(width, epsilon=config.layer_norm_eps)

    def forward(self, hidden: Tensor, bias: Tensor) -> Tensor:
        hidden = self.attention_norm(hidden + self.attention(hidden, bias))
        output: Tensor = self.output_norm(hidden + self.narrow(self.activation(self.widen(hidden))))
        return output


class Bert(nn.Layer):
    """Ids, mask and segments [batch, length] to hidden states whose padded rows are zero."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config = config
        self.embeddings = Embeddings(config)
        self.blocks = nn.LayerList([Block(config) for _ in range(config.num_hidden_layers)])

    def forward(self, ids: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        hidden = self.embeddings(ids, segments)
        bias = (1.0 - mask.astype(hidden.dtype)[:, None, None, :]) * MASKED_SCORE
        for block in self.blocks:
            hidden = block(hidden, bias)
        return ops.where(mask[:, :, None], hidden, 0.0).astype("float32")


def _activation(name: str) -> nn.Layer:
    if name == "relu":
        return nn.ReLU()
    return nn.GELU(approximate=name not in ("gelu", "gelu_python"))
