import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.static import InputSpec


class Scorer(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(10, 8), nn.Linear(11, 2)

    def forward(self, ids, dense):
        return paddle.tanh(self.head(paddle.concat([self.table(ids).mean(1), dense], 1)))

    def feed(self, batch, length, seed=0):
        generator = np.random.default_rng(seed)
        dense = generator.normal(size=(batch, 3)).astype(np.float32)
        return {"ids": generator.integers(10, size=(batch, length)), "dense": dense}

    def expected(self, feed):
        table, weight, bias = (x.numpy().astype(np.float64) for x in self.parameters())
        return np.tanh(np.hstack([table[feed["ids"]].mean(1), feed["dense"]]) @ weight + bias)


@pytest.fixture(scope="session")
def scorer(tmp_path_factory):
    """A small model, saved at its `prefix`."""
    paddle.seed(0)
    layer = Scorer()
    layer.prefix = tmp_path_factory.mktemp("scorer") / "model"
    paddle.jit.save(layer, layer.prefix, [InputSpec([None, None], "int64"), InputSpec([None, 3])])
    return layer
