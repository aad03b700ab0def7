"""Random tensors. Each is a function of one counter, which a captured function advances too."""

import math

import numpy as np

from sampan.core.dtype import DType, DTypeName, as_dtype, default_dtype, float64, int64, uint64
from sampan.core.errors import DataError, DTypeError, ShapeError, caller_location
from sampan.core.mode import mode
from sampan.core.random import stream
from sampan.core.size import Shape
from sampan.core.spec import broadcast
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimLike, DimsLike, as_dim, as_float, as_int
from sampan.ops.creation import Uniform, as_shape, scalar
from sampan.ops.elementwise import cast, widen
from sampan.ops.in_place import edit
from sampan.ops.spellings import takes_sizes
from sampan.ops.views import expand

__all__ = [
    "bernoulli",
    "bernoulli_",
    "exponential_",
    "log_normal",
    "multinomial",
    "normal",
    "normal_",
    "rand",
    "rand_like",
    "randint",
    "randint_like",
    "randn",
    "randn_like",
    "randperm",
    "standard_normal",
    "uniform",
    "uniform_",
]

BITS = 24  # In each number that `Uniform` gives.


def _draws(shape: Shape, count: int, seed: int = 0) -> list[Tensor]:
    """Independent tensors in [0, 1). A `seed` other than 0 stands in for the counter."""
    # Seeds are spread out, since one call uses the next few counts too.
    counter = scalar((seed << 8) % 2**64, uint64) if seed else stream().reshape([])
    draws = [Uniform(shape)(counter + step if step else counter) for step in range(count)]
    if not seed:
        stream().set_value(stream() + count)
    return draws


def _fractions(shape: Shape, dtype: DType, seed: int = 0) -> Tensor:
    """In [0, 1), in the type that `dtype` is computed in."""
    if dtype is not float64:
        return _draws(shape, 1, seed)[0]
    high, low = (cast(draw, float64) for draw in _draws(shape, 2, seed))
    return high + low * 2.0**-BITS


def _float_dtype(dtype: DTypeName | None) -> DType:
    chosen = default_dtype() if dtype is None else as_dtype(dtype)
    if not chosen.is_float:
        raise DTypeError(f"{caller_location()}: this draws floats, not {chosen.name}. Use randint.")
    return chosen


def uniform(
    shape: DimsLike,
    dtype: DTypeName | None = None,
    min: float | Tensor = 0.0,
    max: float | Tensor = 1.0,
    seed: int = 0,
    name: Name = None,
) -> Tensor:
    """In [min, max)."""
    dtype, low, high = _float_dtype(dtype), as_float(min), as_float(max)
    if low > high:
        raise DataError(f"{caller_location()}: uniform's min, {low}, is above its max, {high}.")
    values = cast(_fractions(as_shape(shape), dtype, seed) * (high - low) + low, dtype)
    # Rounding may reach `max` itself.
    return values.minimum(float(np.nextafter(*np.array([high, low], dtype.host))))


@takes_sizes
def rand(shape: DimsLike, dtype: DTypeName | None = None, name: Name = None) -> Tensor:
    dtype = _float_dtype(dtype)
    return (
        _fractions(as_shape(shape), dtype) if dtype.wide is dtype else uniform(shape, dtype, 0, 1)
    )


def exponential(shape: DimsLike, dtype: DType) -> Tensor:
    """With a mean of 1, in the type that `dtype` is computed in."""
    return 0 - (1 - _fractions(as_shape(shape), _float_dtype(dtype))).log()


def _gaussian(shape: DimsLike, dtype: DType) -> Tensor:
    """The Box-Muller transform: a random radius and angle give a normal coordinate."""
    radius = (2 * exponential(shape, dtype)).sqrt()
    return radius * (2 * math.pi * _fractions(as_shape(shape), dtype)).cos()


@takes_sizes
def standard_normal(shape: DimsLike, dtype: DTypeName | None = None, name: Name = None) -> Tensor:
    dtype = _float_dtype(dtype)
    return cast(_gaussian(shape, dtype), dtype)


randn = standard_normal


def normal(
    mean: float | Tensor = 0.0,
    std: float | Tensor = 1.0,
    shape: DimsLike | None = None,
    name: Name = None,
) -> Tensor:
    """If `mean` or `std` is a tensor, that gives the shape and the dtype."""
    tensors = [x for x in (mean, std) if isinstance(x, Tensor)]
    if tensors:
        shape = broadcast(*(x.spec.shape for x in tensors))
    elif shape is None:
        raise ShapeError(f"{caller_location()}: normal needs a shape, or a tensor as mean or std.")
    dtype = tensors[0].dtype if tensors else default_dtype()
    return cast(_gaussian(shape, dtype) * std + mean, dtype)


def log_normal(
    mean: float | Tensor = 1.0,
    std: float | Tensor = 2.0,
    shape: DimsLike | None = None,
    name: Name = None,
) -> Tensor:
    return normal(mean, std, shape).exp()


def randint(
    low: DimLike = 0,
    high: DimLike | None = None,
    shape: DimsLike = (1,),
    dtype: DTypeName | None = None,
    name: Name = None,
) -> Tensor:
    """In [low, high), or in [0, low) if there is no `high`."""
    low, high = (0, as_dim(low)) if high is None else (as_dim(low), as_dim(high))
    if not 0 < (span := high - low) < 2**63:
        raise DataError(
            f"{caller_location()}: randint cannot draw from [{low}, {high}). "
            "`high` must be above `low`, by less than 2**63."
        )
    # With 24 bits to spare, the remainder's bias is too small to be seen.
    widths = (BITS, BITS) if span <= 2**BITS else (BITS, BITS, 63 - 2 * BITS)
    bits = scalar(0, int64)
    for width, draw in zip(widths, _draws(as_shape(shape), len(widths)), strict=True):
        bits = bits * 2**width + cast(draw * 2**width, int64)
    return cast(bits % span + low, int64 if dtype is None else dtype)


def randperm(n: DimLike, dtype: DTypeName = "int64", name: Name = None) -> Tensor:
    return cast(rand([n], float64).argsort(), dtype)


def bernoulli(x: Tensor, p: float | None = None, name: Name = None) -> Tensor:
    """1 with probability x, or `p` if that is given; and 0 otherwise."""
    chance = widen(x) if p is None else x.new_full([], p, float64)
    _require_all((chance >= 0) & (chance <= 1), "bernoulli's probabilities must be from 0 to 1")
    return cast(_fractions(x.spec.shape, x.dtype) < chance, x.dtype)


def multinomial(
    x: Tensor, num_samples: DimLike = 1, replacement: bool = False, name: Name = None
) -> Tensor:
    """Indices into the last axis, drawn in proportion to x."""
    count = as_int(num_samples)
    if x.ndim not in (1, 2) or count < 1:
        raise ShapeError(
            f"{caller_location()}: multinomial cannot draw {count} from {x.shape}. "
            "Give it one or two axes, and ask for at least one sample."
        )
    weights, needed = cast(x.detach(), float64), 1 if replacement else count
    _require_all(
        (weights >= 0) & weights.isfinite(), "multinomial's weights must be finite and not negative"
    )
    _require_all(
        (weights > 0).sum(-1) >= needed, f"multinomial needs {needed} weights above 0 in a row"
    )
    if replacement or count == 1:
        totals = weights.cumsum(-1)
        points = rand([*x.shape[:-1], count], float64) * totals[..., -1:]
        return totals.searchsorted(points, right=True)
    # A race: each category arrives after an exponential time, at the rate of its weight.
    return (weights / (exponential(x.shape, float64) + 2.0**-64)).topk(count)[1]


def _require_all(holds: Tensor, complaint: str) -> None:
    """A captured function has no values to look at, and goes unchecked."""
    if not mode.capture and not holds.all():
        raise DataError(f"{caller_location()}: {complaint}.")


def rand_like(input: Tensor, name: Name = None, *, dtype: DTypeName | None = None) -> Tensor:
    return rand(input.shape, input.dtype if dtype is None else dtype)


def randn_like(x: Tensor, dtype: DTypeName | None = None, name: Name = None) -> Tensor:
    return randn(x.shape, x.dtype if dtype is None else dtype)


def randint_like(
    x: Tensor,
    low: int = 0,
    high: int | None = None,
    dtype: DTypeName | None = None,
    name: Name = None,
) -> Tensor:
    return randint(low, high, x.shape, x.dtype if dtype is None else dtype)


def _fill(x: Tensor, values: Tensor) -> Tensor:
    return edit(x, lambda _: cast(values, x.dtype))


def uniform_(
    x: Tensor, min: float = 0.0, max: float = 1.0, seed: int = 0, name: Name = None
) -> Tensor:
    return _fill(x, uniform(x.shape, x.dtype, min, max, seed))


def normal_(x: Tensor, mean: float = 0.0, std: float = 1.0, name: Name = None) -> Tensor:
    return _fill(x, _gaussian(x.shape, x.dtype) * std + mean)


def exponential_(x: Tensor, lam: float = 1.0, name: Name = None) -> Tensor:
    return _fill(x, exponential(x.shape, x.dtype) / lam)


def bernoulli_(x: Tensor, p: float | Tensor = 0.5, name: Name = None) -> Tensor:
    return _fill(x, bernoulli(expand(p, x.shape)) if isinstance(p, Tensor) else bernoulli(x, p))
