"""Special functions, composed from series in float64."""

import math

from sampan.core.dtype import float64
from sampan.core.tensor import Name, Tensor
from sampan.ops.elementwise import cast, rounds_once, where

__all__ = ["digamma", "erfinv", "gammaln", "lgamma"]

# B(2), B(4), ...: the Bernoulli numbers of Stirling's series. From 10 on, they reach 1e-15.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)
SHIFT = 10
# With this constant, Winitzki's formula for erfinv is within 0.2%.
WINITZKI = 0.147


def _reflected(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Where x is negative; its mirror image 1 - x there; and pi times its offset from a pole."""
    x = cast(x, float64)
    negative = x < 0
    return negative, where(negative, 1 - x, x), math.pi * where(negative, x - x.round(), 0.5)


@rounds_once
def lgamma(x: Tensor, name: Name = None) -> Tensor:
    """log |Gamma(x)|."""
    negative, near, angle = _reflected(x)
    far = near + SHIFT
    result = (far - 0.5) * far.log() - far + math.log(2 * math.pi) / 2
    power = 1 / far
    for n, number in enumerate(BERNOULLI, 1):
        result, power = result + number / (2 * n * (2 * n - 1)) * power, power / far / far
    for step in range(SHIFT):
        result = result - (near + step).log()
    result = where(negative, (math.pi / abs(angle.sin())).log() - result, result)
    return where(x.isinf(), math.inf, cast(result, x.dtype))


gammaln = lgamma


@rounds_once
def digamma(x: Tensor, name: Name = None) -> Tensor:
    """The derivative of `lgamma`."""
    negative, near, angle = _reflected(x)
    far = near + SHIFT
    result, power = far.log() - 0.5 / far, 1 / far / far
    for n, number in enumerate(BERNOULLI, 1):
        result, power = result - number / (2 * n) * power, power / far / far
    for step in range(SHIFT):
        result = result - 1 / (near + step)
    mirrored = where(angle == 0, math.nan, result - math.pi / angle.tan())
    return cast(where(negative, mirrored, result), x.dtype)


@rounds_once
def erfinv(x: Tensor, name: Name = None) -> Tensor:
    target = cast(where(abs(x) == 1, 0, x), float64)
    logarithm = (-(target.detach() ** 2)).log1p()
    middle = 2 / (math.pi * WINITZKI) + logarithm / 2
    root = target.detach().sign() * ((middle**2 - logarithm / WINITZKI).sqrt() - middle).sqrt()
    for _ in range(4):  # Newton's steps, through which the gradient also converges.
        root = root - (root.erf() - target) * (root * root).exp() * (math.sqrt(math.pi) / 2)
    return where(abs(x) == 1, x.detach() * math.inf, cast(root, x.dtype))
