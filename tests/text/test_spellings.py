"""However a model spells its mask, positions and pooling, it is fused and its answer stays."""

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.core.errors import IndexRangeError, ModelError
from sampan.text import Encoder
from tests.text.checkpoints import TEXTS, VOCABULARY, padded_inputs
from tests.text.plans import computes_one_token_last, is_packed
from tests.text.test_exports import run

IDS, MASK, _ = padded_inputs()


def where_as_exported(test, x, y):
    zeros = paddle.zeros_like(x) + paddle.zeros_like(y) + paddle.zeros_like(test).astype(x.dtype)
    return paddle.where((test.astype(x.dtype) + zeros).astype("bool"), x + zeros, y + zeros)


def outer(mask):
    return (mask[:, :, None] @ mask[:, None, :] - 1) * 1e4


MASKS = {
    "added": lambda scores, mask: scores + (mask[:, None, None] - 1) * 1e4,
    "tiled": lambda scores, mask: scores + ((mask[:, None, None] - 1) * 1e4).tile([1, 2, 1, 1]),
    "outer, tiled": lambda scores, mask: scores + outer(mask)[:, None].tile([1, 2, 1, 1]),
    "where": lambda scores, mask: where_as_exported(
        mask[:, None, None] == 0, paddle.full_like(scores, -1e9), scores
    ),
}
POOLINGS = {
    "first": lambda x, mask: x[:, 0],
    "gathered": lambda x, mask: paddle.gather(x, paddle.zeros([1], "int64"), 1)[:, 0],
    "sixth": lambda x, mask: paddle.index_select(x, paddle.full([1], 5, "int64"), 1)[:, 0],
    "transposed": lambda x, mask: x.transpose([1, 0, 2])[0],
    "product": lambda x, mask: (mask[:, None] @ x)[:, 0],
    "all": lambda x, mask: x.mean(1),
}
POSITIONS = {
    "counted": lambda table, mask: table(mask.astype("int64").cumsum(1) + 1),
    "sliced": lambda table, mask: table.weight[2 : paddle.shape(mask)[1] + 2],
}


class Network(nn.Layer):
    def __init__(self, masking="added", pooling="first", positions="counted", outputs=3):
        super().__init__()
        paddle.seed(0)
        self.ways = MASKS[masking], POOLINGS[pooling], POSITIONS[positions]
        self.words, self.positions = nn.Embedding(len(VOCABULARY), 8), nn.Embedding(20, 8)
        self.projections = nn.LayerList([nn.Linear(8, 24) for _ in range(2)])
        self.norm, self.output = nn.LayerNorm(8), nn.Linear(8, outputs)

    def forward(self, input_ids, mask):
        (masked, pooled, positioned), mask = self.ways, mask.astype("float32")
        x = self.norm(self.words(input_ids) + positioned(self.positions, mask))
        for projection in self.projections:
            query, key, value = (
                part.reshape([0, 0, 2, 4]).transpose([0, 2, 1, 3])
                for part in projection(x).chunk(3, -1)
            )
            weights = nn.functional.softmax(masked(query @ key.transpose([0, 1, 3, 2]), mask))
            x = self.norm(x + (weights @ value).transpose([0, 2, 1, 3]).flatten(2))
        return self.output(pooled(x, mask))

    def exported(self, folder):
        specs = [paddle.static.InputSpec([None, None], "int64", x) for x in ("input_ids", "mask")]
        paddle.jit.save(self.eval(), str(folder / "m"), specs)
        return folder / "m"


@pytest.mark.parametrize(
    "ways", [("tiled", "gathered"), ("outer, tiled", "transposed"), ("where", "product")], ids=str
)
def test_masks_and_poolings_lose_their_padding(ways):
    network, inputs = Network(*ways), list(map(paddle.to_tensor, (IDS, MASK)))
    captured = paddle.jit.to_static(network.forward, full_graph=True)
    with paddle.no_grad():
        np.testing.assert_allclose(captured(*inputs), network(*inputs), atol=1e-5)
        plan = captured.plan(*inputs)
    assert is_packed(plan) and (ways[1] == "product" or computes_one_token_last(plan))


def test_a_gathered_position_is_still_checked(tmp_path):
    network = Network(pooling="sixth")
    [got], plan = run(path := network.exported(tmp_path), (IDS, MASK))
    np.testing.assert_allclose(got, network(*map(paddle.to_tensor, (IDS, MASK))), atol=1e-5)
    assert computes_one_token_last(plan)
    with pytest.raises(IndexRangeError, match="index 5"):
        run(path, (IDS[:, :5], MASK[:, :5]))


@pytest.mark.parametrize("positions", POSITIONS)
def test_the_longest_text_is_found_from_the_positions(tiny, tmp_path, positions):
    path = Network(positions=positions).exported(tmp_path)
    encoder = Encoder.from_pretrained(path, tokenizer=tiny, task="classify")
    assert "max length: 18" in str(encoder)
    assert next(encoder.predictions(["a " * 50])).truncated


def test_an_export_that_pools_its_padding_is_never_padded(tiny, tmp_path):
    path = Network(pooling="all").exported(tmp_path)
    encoder = Encoder.from_pretrained(path, tokenizer=tiny, task="classify")
    assert encoder.predict(TEXTS) == [encoder.predict([text])[0] for text in TEXTS]


def test_removal_that_cannot_be_done_is_reported(tmp_path, monkeypatch):
    monkeypatch.setitem(MASKS, "scaled", lambda scores, mask: scores * mask[:, None, None])
    with pytest.warns(UserWarning, match="keeps its padding"):
        run(Network("scaled").exported(tmp_path), (IDS, MASK), removes_padding=True)


def test_a_vector_is_not_taken_for_scores(tiny, tmp_path):
    encoder = Encoder.from_pretrained(Network(outputs=8).exported(tmp_path), tokenizer=tiny)
    assert encoder.dimension == 8
    with pytest.raises(ModelError, match="none of its outputs is a score"):
        encoder.predict(TEXTS)
