"""Rearranging, selecting, scattering and sorting, against PyTorch: eager, compiled and captured."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import sampan as paddle
from sampan.core.errors import DataError, IndexRangeError, NonFiniteError, ShapeError


def written(x, key, value):
    x = x.clone()
    x[key] = value
    return x


def reducing(ours, theirs, include_self):
    return (
        lambda x, i: x.put_along_axis(i, x[:, :3] * 2, 1, ours, include_self),
        lambda x, i: x.scatter_reduce(1, i, x[:, :3] * 2, theirs, include_self=include_self),
    )


# Each takes x [n, 6] and indices [n, 3] below 3. A lone one is both libraries' spelling.
CALLS = {
    "steps": (lambda x, i: x[1::2, ::3] + x[::2][:1, 1::4],),
    "backwards": (lambda x, i: x[::-2, 4:0:-1], lambda x, i: x.flip(0, 1)[::2, 1:5]),
    "advanced": (lambda x, i: x[i, i[:, :1] - 3] + x[1:, i[0]].sum(),),
    "index_is_data": (lambda x, i: x[i[0, 0]] + x[i[1, 1], i[2]].sum(),),
    "mask": (lambda x, i: x[mask := x > 0] * x.masked_select(mask),),
    "mask_of_rows": (lambda x, i: x[x[:, 0] > 0, 1:],),
    "write_slice": (lambda x, i: written(x, np.s_[1::2, -2:], x[0, :2] * 3),),
    "write_mask": (lambda x, i: written(written(x, x > 1, 0.5), mask := x < 0, x[mask] * 3),),
    "write_columns": (lambda x, i: written(x, np.s_[1:, [4, 1]], x[:-1, :2]),),
    "flip_and_roll": (lambda x, i: x.flip([0, 1]).roll([1, -8], [0, 1]) + x.roll(2),),
    "rot90": (lambda x, i: x.rot90(3) + x.rot90(2).t(),),
    "tile": (lambda x, i: x.tile([2, 1, 3]),),
    "repeat_interleave": (lambda x, i: x.repeat_interleave(2, 0).repeat_interleave(3, 1),),
    "unfold": (lambda x, i: x.unfold(0, 2, 2).unflatten(1, [2, -1]),),
    "diagonals": (lambda x, i: x.diag_embed(1).diagonal(-1, 2, 1) * x[:3].diagonal(2).sum(),),
    "tensor_split": (lambda x, i: x.tensor_split(3)[1].narrow(1, -4, 3),),
    "take": (
        lambda x, i: x.take(i - 2) * x.index_select(i[0], 1),
        lambda x, i: x.take(i - 2) * x[:, i[0]],
    ),
    "take_along_axis": (lambda x, i: x.take_along_axis(i, 1), lambda x, i: x.gather(1, i)),
    "gather_nd": (lambda x, i: x.gather_nd(i[:, :2]), lambda x, i: x[i[:, 0], i[:, 1]]),
    "nonzero": (lambda x, i: i.reshape([-1, 1, 3]).nonzero(),),
    "index_add": (
        lambda x, i: x.index_add(i[:, 0], 0, x * x, 2),
        lambda x, i: x.index_add(0, i[:, 0], x * x, alpha=2),
    ),
    "index_put": (lambda x, i: x.index_put((i[:, 0], i[:, 1]), x[:, 0], True),),
    "scatter_nd_add": (
        lambda x, i: x.scatter_nd_add(i[:, :1], x * x),
        lambda x, i: x.index_add(0, i[:, 0], x * x),
    ),
    "masked_scatter": (lambda x, i: x.masked_scatter(x > 0, x * x),),
    "put_mean": reducing("mean", "mean", False),
    "put_product": reducing("mul", "prod", True),
    "put_maximum": reducing("amax", "amax", False),
    "sort": (lambda x, i: x.sort(0, True), lambda x, i: x.sort(0, True)[0]),
    "argsort": (
        lambda x, i: i.argsort(0, True),
        lambda x, i: i.argsort(dim=0, descending=True, stable=True),
    ),
    "topk": (lambda x, i: x.topk(2, 0)[0] * x.topk(2, 0, False)[1].sum() + x.kthvalue(3, 0)[0],),
    "median": (
        lambda x, i: x.median(0) + x.median(mode="min"),
        lambda x, i: x.quantile(0.5, 0) + x.median(),
    ),
    "quantile": (
        lambda x, i: x.quantile([0.25, 1], 0, True),
        lambda x, i: x.quantile(torch.tensor([0.25, 1]), 0, True),
    ),
    "mode": (lambda x, i: i.mode(0)[0],),
    "searchsorted": (
        lambda x, i: (
            paddle.searchsorted(x.sort(), x * 2) + paddle.bucketize(x, x[:, 0].sort(), right=True)
        ),
        lambda x, i: (
            torch.searchsorted(x.sort()[0], x * 2)
            + torch.bucketize(x, x[:, 0].sort()[0], right=True)
        ),
    ),
    "unique": (
        lambda x, i: paddle.concat(i.unique(return_inverse=True, return_counts=True, axis=0)[1:]),
        lambda x, i: torch.cat(i.unique(return_inverse=True, return_counts=True, dim=0)[1:]),
    ),
    "unique_consecutive": (lambda x, i: i.flatten().unique_consecutive(return_counts=True)[1],),
    "histogram": (lambda x, i: x.histogram(7), lambda x, i: x.detach().histc(7).long()),
    "isin": (lambda x, i: (i * 2).isin(i), lambda x, i: torch.isin(i * 2, i)),
}
QUICK = ("steps", "mask", "write_slice", "write_columns", "topk", "unique_consecutive")
SOME_SLOW = [pytest.param(x, marks=() if x in QUICK else pytest.mark.slow) for x in CALLS]


def check(function, name, rows):
    generator = np.random.default_rng(rows)
    values = generator.normal(size=(rows, 6)).astype(np.float32)
    indices = generator.integers(0, 3, (rows, 3))
    x, peer = (
        paddle.to_tensor(values, stop_gradient=False),
        torch.tensor(values, requires_grad=True),
    )
    got, want = function(x, paddle.to_tensor(indices)), CALLS[name][-1](peer, torch.tensor(indices))
    np.testing.assert_allclose(got.numpy(), want.detach().numpy(), 1e-5, 1e-5, strict=True)
    if want.requires_grad:
        upstream = generator.normal(size=got.shape).astype(np.float32)
        got.backward(paddle.to_tensor(upstream))
        want.backward(torch.tensor(upstream))
        np.testing.assert_allclose(x.grad.numpy(), peer.grad.numpy(), 1e-4, 1e-4)


@pytest.mark.parametrize("name", CALLS)
def test_eager(name):
    check(CALLS[name][0], name, 7)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", CALLS)
def test_16_bit_floats_agree_with_float32(name, dtype):
    generator = np.random.default_rng(0)
    values = generator.permutation(42).reshape(7, 6) / 16 - 1.25  # Exact in both, and distinct.
    indices, found = paddle.to_tensor(generator.integers(0, 3, (7, 3))), []
    for each in (dtype, "float32"):
        x = paddle.to_tensor(values, each, stop_gradient=False)
        results = [CALLS[name][0](x, indices)]
        if results[0].dtype.is_float:
            results += paddle.grad(results[0], x)
            assert all(result.dtype is x.dtype for result in results)
        found.append(paddle.concat([result.astype("float32").flatten() for result in results]))
    np.testing.assert_allclose(found[0].numpy(), found[1].numpy(), rtol=2e-2, atol=4e-2)


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_compiled(name, monkeypatch):
    monkeypatch.setenv("SAMPAN_EAGER", "compiled")
    check(CALLS[name][0], name, 70)


@pytest.mark.parametrize("name", SOME_SLOW)
def test_one_capture_serves_every_number_of_rows(name):
    calls = []

    def function(x, indices):
        calls.append(x.shape)
        return CALLS[name][0](x, indices)

    specs = [paddle.static.InputSpec([-1, 6]), paddle.static.InputSpec([-1, 3], "int64")]
    static = paddle.jit.to_static(function, specs, full_graph=True)
    check(static, name, 7)
    captures = len(calls)
    for rows in (4, 70):
        check(static, name, rows)
    assert len(calls) == captures


def expected_order(values, descending):
    ranks = np.unique(values, return_inverse=True)[1].reshape(values.shape)
    return np.argsort(-ranks if descending else ranks, kind="stable")


@pytest.mark.parametrize(
    "dtype", ["float32", "int64", pytest.param("float64", marks=pytest.mark.slow)]
)
@given(data=st.data(), descending=st.booleans())
def test_sorting_kernels_are_stable_on_any_bits(dtype, data, descending):
    length = data.draw(st.sampled_from([2, 63, 64, 65, 200]))
    values = data.draw(arrays.arrays(dtype, (2, length)))
    count = data.draw(st.integers(2, length))
    x, want = paddle.to_tensor(values), expected_order(values, descending)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SAMPAN_EAGER", "compiled")
        order, leading = x.argsort(descending=descending), x.topk(count, largest=descending).indices
    np.testing.assert_array_equal(order.numpy(), want)
    np.testing.assert_array_equal(leading.numpy(), want[:, :count])


def test_the_last_of_repeated_updates_stays_and_alone_gets_the_gradient():
    count, rows = 100_000, 5
    index = np.random.default_rng(0).integers(0, rows, count)
    updates = paddle.arange(count, dtype="float32").unsqueeze(1).tile([1, 3])
    updates.stop_gradient = False
    result = paddle.scatter(paddle.zeros([rows, 3]), paddle.to_tensor(index), updates)
    last = [np.flatnonzero(index == row)[-1] for row in range(rows)]
    assert result[:, 0].tolist() == last
    result.backward()
    assert np.flatnonzero(updates.grad.numpy()[:, 0]).tolist() == sorted(last)


def test_repeated_bfloat16_updates_are_summed_in_float32():
    ones, index = paddle.ones([1000], "bfloat16"), paddle.zeros([1000, 1], "int64")
    assert paddle.scatter_nd(index, ones, [1]).item() == 1000


def test_a_product_with_zeros_has_the_gradient_of_the_other_factors():
    x = paddle.to_tensor([2.0, 2.0], stop_gradient=False)
    values = paddle.to_tensor([0.0, 3.0, 0.0, 0.0], stop_gradient=False)
    x.put_along_axis(paddle.to_tensor([0, 0, 1, 1]), values, 0, "mul").backward()
    assert (x.grad.tolist(), values.grad.tolist()) == ([0, 0], [6, 0, 0, 0])


@pytest.mark.parametrize("interpolation", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_quantiles_of_rows_with_nan(interpolation):
    values = np.array([[3, 1, 4, 1, 5], [9, np.nan, 2, 6, 5], [np.nan] * 5])
    for name in ("quantile", "nanquantile"):
        got = getattr(paddle, name)(paddle.to_tensor(values), 0.3, 1, interpolation=interpolation)
        want = getattr(torch, name)(torch.tensor(values), 0.3, 1, interpolation=interpolation)
        np.testing.assert_allclose(got.numpy(), want.numpy())


@pytest.mark.parametrize(
    ("shapes", "axis"),
    [([(1, 5, 90, 70), (1, 2, 90, 70)], 1), ([(300_000,), (3,), (0,)], 0), ([(70, 70)] * 60, 1)],
)
def test_large_concatenations(shapes, axis, monkeypatch):
    monkeypatch.setenv("SAMPAN_EAGER", "compiled")
    generator = np.random.default_rng(0)
    parts = [generator.random(shape, np.float32) for shape in shapes]
    got = paddle.concat([paddle.to_tensor(part) for part in parts], axis)
    np.testing.assert_array_equal(got.numpy(), np.concatenate(parts, axis))


@pytest.mark.parametrize(
    ("old", "asked", "new"),
    [([2, 3], [0, -1, 1], [2, 3, 1]), ([0, 2, 3], [0, -1], [0, 6]), ([0, 3], [3, 0], [3, 0])],
)
def test_zero_in_a_new_shape(old, asked, new):
    assert paddle.zeros(old).reshape(asked).shape == new


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: x.reshape([-1, -1]), ShapeError),
        (lambda x: x.split(2, 1), ShapeError),
        (lambda x: x.split([-1, -1]), ShapeError),
        (lambda x: x.slice([0, 0], [0, 0], [1, 1]), ShapeError),
        (lambda x: x.moveaxis([0, 1], [0, 0]), ShapeError),
        (lambda x: x.narrow(1, 2, 2), ShapeError),
        (lambda x: x.tile([-1]), ShapeError),
        (lambda x: x.topk(4), ShapeError),
        (lambda x: x.quantile(1.5), DataError),
        (lambda x: x.histogram(3, 2, 1), DataError),
        (lambda x: (x / 0).histogram(3), NonFiniteError),
        (lambda x: paddle.to_tensor([1, -1]).bincount(), DataError),
        (lambda x: paddle.to_tensor([[9]]).shard_index(9, 2, 0), IndexRangeError),
        (lambda x: x.masked_scatter(x > 0, x[0]), IndexRangeError),
        (lambda x: x.scatter(paddle.to_tensor([0, 1]), x[:1]), ShapeError),
        (lambda x: x.take_along_axis(paddle.zeros([3, 1], "int64"), 1), ShapeError),
    ],
)
def test_bad_arguments_are_refused(call, error):
    with pytest.raises(error, match=r"test_manipulation\.py:\d+"):
        call(paddle.ones([2, 3]))
