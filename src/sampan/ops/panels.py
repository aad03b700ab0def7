"""The panels that a right operand is packed into, and products by them.

A panel is some columns wide, and has a step for each term of the depth. For a CPU's dot-product
instructions a step is instead a 32-bit word of two bfloat16 terms, or of four int8 ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sampan.core.dtype import FLOATS, DType, HostArray, bfloat16, float32, uint32
from sampan.core.errors import ShapeError
from sampan.core.op import Form, Op
from sampan.core.registry import op
from sampan.core.size import Dim, Shape, ceil_divide
from sampan.core.spec import Spec
from sampan.ops.products import Matmul, Product
from sampan.ops.samples import Draw, Sample
from sampan.ops.views import Reshape


@dataclass(frozen=True)
class Panels(Op):
    """[..., depth, columns] as [..., panels, steps, width], filled up with zeros."""

    panels: Dim
    width: int
    form = Form.PROLOGUE
    sizes = ("panels",)
    is_final = True
    dtypes = FLOATS

    def arranged(self, y: HostArray) -> HostArray:
        if spare := int(self.panels) * self.width - y.shape[-1]:
            y = np.pad(y, [*[(0, 0)] * (y.ndim - 1), (0, spare)])
        return y.reshape(*y.shape[:-1], self.panels, self.width).swapaxes(-2, -3)

    def unpacked(self, panels: HostArray) -> HostArray:
        """The matrix again, as nearly as the panels tell it, and with their zeros."""
        raise NotImplementedError


@dataclass(frozen=True)
class PanelProduct(Product):
    """Matmul by panels of `width`. The result has `shape`, which may split its rows into axes."""

    shape: Shape
    width: int
    sizes = ("shape",)
    is_final = True

    def spec(self, x: Shape, panels: Shape, steps: Dim, dtype: DType) -> Spec:
        if panels[-2] != steps:
            raise ShapeError(f"cannot multiply {list(x)} by the panels {list(panels)}.")
        right = Spec((*panels[:-3], x[-1], self.shape[-1]), dtype)
        return Reshape(self.shape).infer(Matmul().infer(Spec(x, dtype), right))

    def product(self, x: HostArray, y: HostArray) -> HostArray:
        return (x @ y[..., : x.shape[-1], : int(self.shape[-1])]).reshape(self.shape)


def side_by_side(panels: HostArray) -> HostArray:
    *batch, count, steps, width = panels.shape
    return panels.swapaxes(-2, -3).reshape(*batch, steps, count * width)


@op
class Pack(Panels):
    """A step is one term, rounded to `dtype` if that is given."""

    dtype: DType | None = None

    def infer(self, y: Spec) -> Spec:
        return Spec((*y.shape[:-2], self.panels, y.shape[-2], self.width), self.dtype or y.dtype)

    def reference(self, y: HostArray) -> HostArray:
        return self.arranged(y)

    def unpacked(self, panels: HostArray) -> HostArray:
        return side_by_side(panels)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(2, 16), draw(5, 17)
        yield cls(1, 64), draw(2, 70, 9)
        if draw.dtype is float32:
            yield cls(2, 16, bfloat16), draw(35, 19)


@op
class PackedMatmul(PanelProduct):
    """The panels may be of a narrower type than x."""

    def infer(self, x: Spec, panels: Spec) -> Spec:
        return self.spec(x.shape, panels.shape, x.shape[-1], x.dtype)

    def reference(self, x: HostArray, panels: HostArray) -> HostArray:
        return self.product(x, side_by_side(panels))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((2, 4, 17), 16), draw(8, 5), draw(2, 5, 16)
        yield cls((2, 13, 70), 64), draw(2, 13, 5), draw(2, 2, 5, 64)
        if draw.dtype is float32:
            yield cls((7, 70), 64), draw(7, 5), draw(2, 5, 64).astype(bfloat16.host)


@op
class PackPairs(Panels):
    """Step k has terms 2k and 2k + 1, as bfloat16, in its low and its high half."""

    def infer(self, y: Spec) -> Spec:
        return Spec((*y.shape[:-2], self.panels, ceil_divide(y.shape[-2], 2), self.width), uint32)

    def reference(self, y: HostArray) -> HostArray:
        halves = _rounded(y).view(np.uint16)
        words = halves[..., ::2, :].astype(np.uint32)
        words[..., : y.shape[-2] // 2, :] |= halves[..., 1::2, :].astype(np.uint32) << 16
        return self.arranged(words)

    def unpacked(self, panels: HostArray) -> HostArray:
        return _terms(panels)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(2, 16), draw(5, 17)
        yield cls(1, 64), draw(2, 70, 9)


@op
class PairedMatmul(PanelProduct):
    """x, as bfloat16, by `PackPairs`' panels, to a `dtype`. Subnormals may count as zero."""

    dtype: DType

    def infer(self, x: Spec, panels: Spec) -> Spec:
        return self.spec(x.shape, panels.shape, ceil_divide(x.shape[-1], 2), self.dtype)

    def reference(self, x: HostArray, panels: HostArray) -> HostArray:
        return self.product(_rounded(x).astype(x.dtype), _terms(panels))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for width, depth, dtype in [(16, 6, bfloat16), (64, 5, float32)]:
            panels = PackPairs(-(-70 // width), width).reference(draw(depth, 70))
            yield cls((13, 70), width, dtype), draw(13, depth), np.ascontiguousarray(panels)


def _rounded(x: HostArray) -> HostArray:
    return x.astype(np.float32, copy=False).astype(bfloat16.host)


def _terms(panels: HostArray) -> HostArray:
    words = side_by_side(panels)
    pairs = np.stack([words << 16, words >> 16 << 16], axis=-2).view(np.float32)
    return pairs.reshape(*words.shape[:-2], 2 * words.shape[-2], words.shape[-1])
