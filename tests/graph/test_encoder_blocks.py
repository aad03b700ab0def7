"""Transformer blocks written from scratch, as other people do, get the fused kernels, packed."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import sampan as paddle
from sampan import nn
from sampan.nn import functional as F
from sampan.ops.attention import Attention
from sampan.ops.panels import PackedMatmul

WIDTH, HEADS, SIZE, WORDS = 24, 2, 12, 50


class Block(nn.Layer):
    def __init__(self, qkv, scale, mask, norm):
        super().__init__()
        self.style = qkv, scale, mask, norm
        count, width = (3, WIDTH) if qkv == "separate" else (1, 3 * WIDTH)
        bias = nn.initializer.Normal()
        self.projections = nn.LayerList(nn.Linear(WIDTH, width, None, bias) for _ in range(count))
        self.out = nn.Linear(WIDTH, WIDTH, None, bias)
        self.feed = nn.Sequential(nn.Linear(WIDTH, 40), nn.GELU(), nn.Linear(40, WIDTH))
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def heads(self, x):
        batch, length, _ = x.shape
        if self.style[0] == "indexed":
            joint = self.projections[0](x).reshape([batch, length, 3, HEADS, SIZE])
            joint = joint.transpose([2, 0, 3, 1, 4])
            return joint[0], joint[1], joint[2]
        if self.style[0] == "split":
            parts = paddle.split(self.projections[0](x), 3, axis=-1)
        else:
            parts = [projection(x) for projection in self.projections]
        return [part.reshape([0, 0, HEADS, -1]).transpose([0, 2, 1, 3]) for part in parts]

    def attend(self, x, real):
        _, scale, mask, _ = self.style
        q, k, v = self.heads(x)
        if scale == "query":
            scores = paddle.matmul(q * SIZE**-0.5, k, transpose_y=True)
        else:
            scores = q @ k.transpose([0, 1, 3, 2]) / math.sqrt(q.shape[-1])
        keys = real[:, None, None, :]
        if mask == "additive":
            scores = scores + (1.0 - keys.astype("float32")) * -10000.0
        elif mask == "expanded":
            square = keys.expand([-1, 1, real.shape[1], -1]).astype("float32")
            scores = scores - (1 - square) * 10000.0
        elif mask == "where":
            scores = paddle.where(keys.astype("bool"), scores, paddle.full_like(scores, -1e4))
        else:
            scores = scores.masked_fill(keys == 0, -1e9)
        mixed = (F.softmax(scores) @ v).transpose([0, 2, 1, 3])
        return self.out(mixed.reshape([x.shape[0], x.shape[1], WIDTH]))

    def forward(self, x, real):
        if self.style[3] == "before":
            x = x + self.attend(self.norm1(x), real)
            return x + self.feed(self.norm2(x))
        x = self.norm1(x + self.attend(x, real))
        return self.norm2(x + self.feed(x))


class Encoder(nn.Layer):
    def __init__(self, *style, read=lambda x, real: x * real.unsqueeze(-1).astype("float32")):
        super().__init__()
        paddle.seed(0)
        self.words, self.positions = nn.Embedding(WORDS, WIDTH), nn.Embedding(64, WIDTH)
        self.blocks = nn.LayerList(Block(*style) for _ in range(2))
        self.read = read

    def forward(self, ids, real):
        x = self.words(ids) + self.positions(paddle.arange(ids.shape[1]))
        for block in self.blocks:
            x = block(x, real)
        return self.read(x, real)


def by_pytorch(model, ids, real):
    """The hidden states of every token, from PyTorch's own layer in float64."""

    def tensor(x):
        return torch.from_numpy(np.array(x, np.float64))

    x = tensor(model.words.weight)[ids] + tensor(model.positions.weight)[: ids.shape[1]]
    for block in model.blocks:
        layer = torch.nn.TransformerEncoderLayer(
            WIDTH, HEADS, 40, 0, "gelu", batch_first=True, norm_first=block.style[3] == "before"
        ).double()
        attention = layer.self_attn
        attention.in_proj_weight.data = torch.cat([tensor(p.weight).T for p in block.projections])
        attention.in_proj_bias.data = torch.cat([tensor(p.bias) for p in block.projections])
        linears = attention.out_proj, layer.linear1, layer.linear2
        for theirs, ours in zip(linears, (block.out, block.feed[0], block.feed[2]), strict=True):
            theirs.weight.data, theirs.bias.data = tensor(ours.weight).T, tensor(ours.bias)
        x = layer(x, src_key_padding_mask=tensor(real == 0) * -1e4)
    return x.detach().numpy()


def batch_with(real):
    real = np.array(real)
    return np.random.default_rng(0).integers(WORDS, size=real.shape), real


def run(model, ids, real):
    """The static result, and its plan."""
    static, inputs = (
        paddle.jit.to_static(model.forward),
        (paddle.to_tensor(ids), paddle.to_tensor(real)),
    )
    with paddle.no_grad():
        return static(*inputs).numpy(), static.plan(*inputs)


def is_packed(plan):
    costly = [node for node in plan.graph.nodes if isinstance(node.op, Attention | PackedMatmul)]
    return all(1 in node.shape[:1] for node in costly) and "host:nonzero" in plan.op_names()


PADDED = [[1, 1, 1, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 0, 1, 1]]
STYLES = list(
    itertools.product(
        ["separate", "split", "indexed"],
        ["query", "scores"],
        ["additive", "expanded", "where", "fill"],
        ["before", "after"],
    )
)
PLAIN = STYLES[1]


@pytest.mark.parametrize("style", STYLES, ids="-".join)
def test_block_is_fused_and_packed(style):
    model, (ids, real) = Encoder(*style), batch_with(PADDED)
    got, plan = run(model, ids, real)
    np.testing.assert_allclose(got, by_pytorch(model, ids, real) * real[..., None], atol=2e-5)
    assert is_packed(plan)
    steps = [name for name in plan.op_names() if "matmul" in name or "attention" in name]
    products = ["packed_matmul+add+add", "packed_matmul+add+gelu", "packed_matmul+add+add"]
    assert steps == ["packed_matmul+add", "attention", *products] * 2
    assert not any("softmax" in name or name == "pack" for name in plan.op_names())


READERS = {
    "first token": lambda x, real: x[:, 0],
    "where": lambda x, real: paddle.where(real[:, :, None] != 0, x, 0),
    "masked_fill": lambda x, real: x.masked_fill(real[:, :, None] == 0, -5.0).max(1),
    "mean": lambda x, real: (real[..., None].astype("float32") * x).sum(1),
    "other rows": lambda x, real: x * (1 - real[..., None]).astype("float32"),
}


@pytest.mark.parametrize("mask", ["additive", "where", "fill"])
@pytest.mark.parametrize("read", READERS)
def test_any_mask_gives_the_padded_answer(read, mask):
    model = Encoder("separate", "scores", mask, "after", read=READERS[read])
    ids, real = batch_with([*PADDED, [0] * 7])
    got, plan = run(model, ids, real)
    assert is_packed(plan)
    want = model(paddle.to_tensor(ids), paddle.to_tensor(real)).numpy()
    np.testing.assert_allclose(got[:3], want[:3], atol=2e-5)
    # Adding -10000 to every score of the last row leaves each with three decimal places.
    np.testing.assert_allclose(got[3], want[3], atol=5e-3 if mask == "additive" else 2e-5)


@pytest.mark.parametrize(
    "read",
    [
        lambda x, real: x,
        lambda x, real: x.mean(1),
        lambda x, real: x.cumsum(1) * real[..., None].astype("float32"),
        lambda x, real: x[:, 0] + x.sum(1),
    ],
)
def test_padding_stays_where_padded_rows_are_read(read):
    model, (ids, real) = Encoder(*PLAIN, read=read), batch_with(PADDED)
    got, plan = run(model, ids, real)
    assert not is_packed(plan)
    assert plan.op_names().count("attention") == 2
    want = read(paddle.to_tensor(by_pytorch(model, ids, real), "float32"), paddle.to_tensor(real))
    np.testing.assert_allclose(got, want.numpy(), atol=5e-5)


@pytest.fixture(scope="module")
def static_encoder():
    spec = paddle.static.InputSpec([None, None], "int64")
    return paddle.jit.to_static(Encoder(*PLAIN), input_spec=[spec, spec])


@given(st.integers(1, 5), st.integers(1, 64), st.integers(0, 1000))
def test_a_sequence_does_not_depend_on_its_neighbours(static_encoder, batch, length, seed):
    generator = np.random.default_rng(seed)
    ids = generator.integers(WORDS, size=(batch, length))
    real = (generator.random((batch, length)) < generator.choice([0, 0.5, 1], (batch, 1))) * 1
    with paddle.no_grad():
        together = static_encoder(paddle.to_tensor(ids), paddle.to_tensor(real)).numpy()
        for row in range(batch):
            alone = static_encoder(*(paddle.to_tensor(x[row : row + 1]) for x in (ids, real)))
            np.testing.assert_array_equal(alone.numpy()[0], together[row])


def test_one_plan_with_one_native_call_serves_every_shape(static_encoder):
    with paddle.no_grad():
        shapes = [(1, 1), (3, 3), (1, 24), (12, 2)]
        plans = {static_encoder.forward.plan(*[paddle.ones(s, "int64")] * 2) for s in shapes}
    [plan] = plans
    assert [type(part).__name__ for part in plan.parts].count("Segment") == 1


def test_reading_the_last_position_is_packed():
    model = Encoder("separate", "query", "additive", "after", read=lambda x, real: x[:, -1])
    ids, real = batch_with(PADDED)
    got, plan = run(model, ids, real)
    assert is_packed(plan)
    np.testing.assert_allclose(got, by_pytorch(model, ids, real)[:, -1], atol=1e-4)


def test_sequences_of_no_tokens():
    model = Encoder("indexed", "query", "additive", "after")
    static, ids = paddle.jit.to_static(model.forward), paddle.ones([2, 3], "int64")
    with paddle.no_grad():
        static(ids, ids)
        assert static(ids[:, :0], ids[:, :0]).shape == [2, 0, WIDTH]
