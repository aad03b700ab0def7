"""Our polynomials and 16-bit conversions, over their whole range."""

import ml_dtypes
import numpy as np
import pytest
import torch

import sampan as paddle
from sampan.nn import functional as F

EDGES = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 88.72, 88.73, -87.4, -103.9, 3.4e38, -3.4e38]


def every_kind_of_float():
    generator = np.random.default_rng(0)
    bits = generator.integers(1 << 32, size=200_000, dtype=np.uint32).view(np.float32)
    with np.errstate(invalid="ignore"):
        return np.concatenate([bits, generator.uniform(-12, 12, 200_000), EDGES]).astype(np.float32)


@pytest.mark.parametrize(
    ("ours", "theirs", "absolute"),
    [
        (paddle.exp, torch.exp, 2e-45),
        (paddle.log, torch.log, 0),
        (paddle.tanh, torch.tanh, 0),
        (paddle.erf, torch.erf, 2e-45),
        (F.sigmoid, torch.sigmoid, 1e-38),
        (F.gelu, lambda x: x * torch.special.ndtr(x), 1e-7),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_within_a_few_ulps_with_nan_and_infinity_kept(isa, ours, theirs, absolute):
    x = every_kind_of_float()
    want = theirs(torch.tensor(x).double()).float().numpy()
    np.testing.assert_allclose(ours(paddle.to_tensor(x)).numpy(), want, rtol=4e-7, atol=absolute)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_conversions_are_exact_and_round_to_even(isa, dtype):
    halves = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        wide = halves.astype(np.float32)
        np.testing.assert_array_equal(paddle.to_tensor(halves).astype("float32").numpy(), wide)
        ties = wide[:-1] / 2 + wide[1:] / 2
        x = np.concatenate([every_kind_of_float(), ties, np.nextafter(ties, 0), [65520, 65519.99]])
        x = x.astype(np.float32)
        got = paddle.to_tensor(x).astype(dtype).numpy()
        np.testing.assert_array_equal(got.astype(np.float32), x.astype(dtype).astype(np.float32))


def test_long_sums_keep_their_low_bits(isa):
    assert paddle.ones([100_000], "bfloat16").sum().item() == 99_840
    tenths = paddle.full([2_000_000, 2], 0.1)
    np.testing.assert_allclose(tenths.sum(0).numpy(), 200_000, rtol=1e-4)
    np.testing.assert_allclose(tenths.flatten().sum().item(), 400_000, rtol=1e-4)


def test_integer_division_never_traps(isa):
    least = np.iinfo(np.int64).min
    x, y = paddle.to_tensor([7, -7, 7, least, 5]), paddle.to_tensor([2, 2, -2, -1, 0])
    assert (x // y).tolist() == [3, -4, -4, least, 0]
