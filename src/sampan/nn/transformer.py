"""Transformer layers, over [batch, length, width]. Given caches, each also returns the next."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sampan.core.errors import DataError, caller_location
from sampan.core.size import Dim
from sampan.core.tensor import Tensor
from sampan.nn import functional as F
from sampan.nn.attention import AnyCache, Cache, MultiHeadAttention, StaticCache
from sampan.nn.containers import LayerList
from sampan.nn.dense import Linear
from sampan.nn.dropout import Dropout
from sampan.nn.layer import Layer
from sampan.nn.normalisation import LayerNorm
from sampan.nn.parameters import Optional, ParamAttr
from sampan.ops import full

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

Attributes = (
    Optional | Sequence[Optional]
)  # For all parts, or for each attention and then the rest.
Mask = Tensor | None


def _for_each_part(attr: Attributes, parts: int) -> list[Any]:
    if isinstance(attr, list | tuple):
        if len(attr) != parts:
            raise DataError(f"{caller_location()}: give one attribute or {parts}, not {len(attr)}.")
        return list(attr)
    if isinstance(attr, ParamAttr) and attr.name:
        return [replace(attr, name=f"{attr.name}_{part}") for part in range(parts)]
    return [attr] * parts


class _Block(Layer):
    """Attentions and a feed-forward network. Each is added to its input, with a layer norm."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Attributes = None,
        bias_attr: Attributes = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        self._config = {k: v for k, v in locals().items() if k not in ("self", "__class__")}
        super().__init__()
        self.normalize_before, self.activation = normalize_before, getattr(F, activation)
        parts = len(self._attentions) + 1
        attrs = [*zip(*(_for_each_part(x, parts) for x in (weight_attr, bias_attr)), strict=True)]
        rate = dropout if attn_dropout is None else attn_dropout
        for name, (weight, bias) in zip(self._attentions, attrs, strict=False):
            attention = MultiHeadAttention(d_model, nhead, rate, weight_attr=weight, bias_attr=bias)
            self.add_sublayer(name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, *attrs[-1])
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, *attrs[-1])
        for part in range(1, parts + 1):
            self.add_sublayer(f"norm{part}", LayerNorm(d_model, layer_norm_eps))
        for part in range(1, parts + 1):
            self.add_sublayer(f"dropout{part}", Dropout(dropout))

    def _enter(self, part: int, x: Tensor) -> Any:
        return getattr(self, f"norm{part}")(x) if self.normalize_before else x

    def _leave(self, part: int, x: Tensor, change: Tensor) -> Any:
        total = x + getattr(self, f"dropout{part}")(change)
        return total if self.normalize_before else getattr(self, f"norm{part}")(total)

    def _attend(
        self, part: int, x: Tensor, memory: Tensor | None, mask: Mask, cache: AnyCache | None
    ) -> tuple[Tensor, Any]:
        query = self._enter(part, x)
        source = query if memory is None else memory
        result = getattr(self, self._attentions[part - 1])(query, source, source, mask, cache)
        change, cache = (result, None) if cache is None else result
        return self._leave(part, x, change), cache

    def _feed_forward(self, part: int, x: Tensor) -> Any:
        wide = self.activation(self.linear1(self._enter(part, x)))
        return self._leave(part, x, self.linear2(self.dropout(wide)))


class TransformerEncoderLayer(_Block):
    _attentions = ("self_attn",)

    def forward(self, src: Tensor, src_mask: Mask = None, cache: Cache | None = None) -> Any:
        src, cache = self._attend(1, src, None, src_mask, cache)
        src = self._feed_forward(2, src)
        return src if cache is None else (src, cache)

    def gen_cache(self, src: Tensor) -> Any:
        return self.self_attn.gen_cache(src)


class TransformerDecoderLayer(_Block):
    _attentions = ("self_attn", "cross_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        cache: tuple[Cache, StaticCache] | None = None,
    ) -> Any:
        growing, static = cache or (None, None)
        tgt, growing = self._attend(1, tgt, None, tgt_mask, growing)
        tgt, static = self._attend(2, tgt, memory, memory_mask, static)
        tgt = self._feed_forward(3, tgt)
        return tgt if cache is None else (tgt, (growing, static))

    def gen_cache(self, memory: Tensor) -> tuple[Cache, StaticCache]:
        growing = self.self_attn.gen_cache(memory)
        return growing, self.cross_attn.gen_cache(memory, memory, type=StaticCache)


class _Stack(Layer):
    def __init__(self, first: _Block, num_layers: int, norm: Layer | None) -> None:
        """The layers after the first are made as it was, with weights of their own."""
        super().__init__()
        self.layers = LayerList(
            type(first)(**first._config) if index else first for index in range(num_layers)
        )
        self.num_layers, self.norm = num_layers, norm

    def _through(self, x: Tensor, cache: Sequence[Any] | None, *inputs: Any, **masks: Mask) -> Any:
        caches = []
        for index, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *inputs, **masks)
            else:
                x, new = layer(x, *inputs, **masks, cache=cache[index])
                caches.append(new)
        x = x if self.norm is None else self.norm(x)
        return x if cache is None else (x, caches)


class TransformerEncoder(_Stack):
    def __init__(self, encoder_layer: _Block, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(self, src: Tensor, src_mask: Mask = None, cache: list[Cache] | None = None) -> Any:
        return self._through(src, cache, src_mask=src_mask)

    def gen_cache(self, src: Tensor) -> list[Cache]:
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoder(_Stack):
    def __init__(self, decoder_layer: _Block, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        cache: Sequence[tuple[Cache, StaticCache]] | None = None,
    ) -> Any:
        return self._through(tgt, cache, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def gen_cache(self, memory: Tensor, do_zip: bool = False) -> list[Any]:
        """A pair of caches for each layer, or with `do_zip` each kind's caches together."""
        caches = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*caches, strict=True)) if do_zip else caches


class Transformer(Layer):
    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Attributes = None,
        bias_attr: Attributes = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead = d_model, nhead

        def stack(kind: Any, block: type[_Block], count: int) -> Any:
            first = block(
                *(d_model, nhead, dim_feedforward, dropout, activation, attn_dropout, act_dropout),
                normalize_before,
                *(_for_block(attr, block) for attr in (weight_attr, bias_attr)),
            )
            return kind(first, count, LayerNorm(d_model))

        if custom_encoder is None:
            custom_encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder, self.decoder = custom_encoder, custom_decoder

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
    ) -> Any:
        memory = self.encoder(src, src_mask=src_mask)
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: Dim) -> Tensor:
        """The mask with which no position sees a later one."""
        return full([length, length], float("-inf")).triu(1)


def _for_block(attr: Attributes, block: type[_Block]) -> Any:
    """A list is for self-attention, cross-attention and the rest, and may leave out the middle."""
    if not isinstance(attr, list | tuple) or len(attr) not in (1, 2, 3):
        return attr
    attentions = [attr[0], attr[1 if len(attr) == 3 else 0]]
    return [*attentions[: len(block._attentions)], attr[-1]]
