"""Pull and push, against a worked example of Paddle's sparse AdaGrad."""

import numpy as np
import pytest

import sampan as paddle
from sampan.core.errors import IndexRangeError
from sampan.ops.sparse import pull, push
from sampan.ops.sparse_row import Field, UpdateRule

RUNNERS = pytest.mark.parametrize(
    "wrap", [lambda f: f, paddle.jit.to_static], ids=["eager", "plan"]
)


def pushed(wrap, values, rows, clicks, grads=None, keys=None, seed=0):
    def step(table, keys, rows, clicks, grads):
        pulled = pull(table, rows)
        ((pulled.embed_w * grads[..., 0]).sum() + (pulled.embedx * grads[..., 1:]).sum()).backward()
        push(table, keys, pulled, clicks, UpdateRule(), seed)

    table, rows = paddle.to_tensor(values, "float32"), paddle.to_tensor(rows, "int32")
    keys = paddle.to_tensor(range(len(values)) if keys is None else keys, "uint64")
    grads = np.ones([*rows.shape, 3]) if grads is None else grads
    wrap(step)(table, keys, rows, *(paddle.to_tensor(x, "float32") for x in (clicks, grads)))
    return table.numpy()


@RUNNERS
def test_worked_example(wrap):
    table = np.zeros((3, Field.EMBEDX + 2))
    fields = [Field.SHOW, Field.CLICK, Field.EMBED_W, Field.EMBED_W_G2SUM, Field.EMBEDX_G2SUM]
    table[1, [*fields, Field.HAS_EMBEDX, Field.UNSEEN_DAYS]] = [20, 9, 0.1, 1, 0.5, 1, 3]
    table[1, Field.EMBEDX :] = [0.2, -0.1]
    grads = [[[0.02, 0.01, -0.03]], [[9, 9, 9]], [[0.04, 0.03, 0.01]], [[9, 9, 9]]]
    after = pushed(wrap, table, [[1], [2], [1], [2]], [1, 1, 0, 0], grads)
    np.testing.assert_allclose(after[1, fields], [22, 10, 0.094804, 1.0144, 0.504], atol=1e-5)
    np.testing.assert_allclose(after[1, Field.EMBEDX :], [0.196297, -0.098148], atol=1e-5)
    np.testing.assert_allclose(
        after[1, [Field.DELTA_SCORE, Field.UNSEEN_DAYS]], [1.1, 0], atol=1e-5
    )
    assert not after[0].any()
    assert not after[2, Field.HAS_EMBEDX :].any(), "an absent vector's gradient is discarded"


@RUNNERS
def test_vector_is_made_at_the_threshold_from_key_and_seed_alone(wrap):
    def vectors(keys, seed):
        table = np.zeros((2, Field.EMBEDX + 2))
        table[:, [Field.SHOW, Field.CLICK]] = 9
        after = pushed(wrap, table, [[0, 1]], [1], keys=keys, seed=seed)
        assert after[:, Field.HAS_EMBEDX].all() and not after[:, Field.EMBEDX_G2SUM].any()
        return after[:, Field.EMBEDX :]

    first = vectors([5, 2**63 + 1], seed=1)
    assert len(np.unique(first)) == 4 and np.abs(first).max() <= 1e-4
    np.testing.assert_array_equal(vectors([2**63 + 1, 5], seed=1), first[::-1])
    assert not np.isin(vectors([5, 2**63 + 1], seed=2), first).any()


@RUNNERS
def test_row_outside_the_table(wrap):
    with pytest.raises(IndexRangeError, match="index 2, but the table has 2 rows"):
        pushed(wrap, np.zeros((2, Field.EMBEDX + 2)), [[0, 2]], [1])
