"""Checks that stop a captured step before it writes any state."""

from collections.abc import Iterator

import numpy as np

from sampan.core.dtype import FLOATS, HostArray
from sampan.core.errors import NonFiniteError
from sampan.core.op import Gradients
from sampan.core.registry import op
from sampan.core.tensor import Tensor
from sampan.ops.elementwise import Elementwise
from sampan.ops.samples import Draw, Sample


@op
class RequireFinite(Elementwise):
    """x itself, unless it holds a NaN or an infinity."""

    what: str
    dtypes = FLOATS

    def fault(self, value: int = 0, limit: int = 0) -> NonFiniteError:
        return NonFiniteError(
            f"found that {self.what} is NaN or infinite. "
            "Look for huge inputs, or lower the learning rate."
        )

    def reference(self, x: HostArray) -> HostArray:
        if not np.isfinite(x).all():
            raise self.fault()
        return x.copy()

    def gradient(self, grad: Tensor, *_: Tensor) -> Gradients:
        return [grad]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from [(cls("x"), draw()), (cls("x"), draw(3, 17))]


def require_finite(x: Tensor, what: str) -> Tensor:
    return RequireFinite(what)(x)
