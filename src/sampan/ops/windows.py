"""Windows that slide over images, which here are channels-last: [batch, *space, channels]."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from sampan.core.dtype import FLOATS, HostArray, int64
from sampan.core.errors import ShapeError
from sampan.core.op import Form, Gradients, Op
from sampan.core.registry import op
from sampan.core.size import Shape
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.ops.samples import Draw, Sample


class Window(NamedTuple):
    size: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]

    @classmethod
    def point(cls, rank: int) -> "Window":
        return cls((1,) * rank, (1,) * rank, (1,) * rank)

    @property
    def rank(self) -> int:
        return len(self.size)

    @property
    def spans(self) -> tuple[int, ...]:
        """How far it reaches along each axis, gaps included."""
        return tuple((k - 1) * gap + 1 for k, gap in zip(self.size, self.dilations, strict=True))


@dataclass(frozen=True)
class Sliding(Op):
    """A tap of the window at `position` lies on pixel position * stride + tap * dilation - before.

    `extent` is the result's size along each spatial axis. It implies the padding after the image.
    """

    window: Window
    before: Shape
    extent: Shape
    sizes: ClassVar[tuple[str, ...]] = ("before", "extent")

    @property
    def reach(self) -> Shape:
        """The pixels along each axis, padding too, that windows at `extent` positions cover."""
        axes = zip(self.extent, self.window.strides, self.window.spans, strict=True)
        return tuple((count - 1) * stride + span for count, stride, span in axes)

    def require_axes(self, x: Spec, count: int) -> None:
        if len(x.shape) != count:
            raise ShapeError(f"takes {count} axes, not {list(x.shape)}.")

    def overlaps(self, positions: Shape, pixels: Shape) -> Iterator[tuple[Any, Any]]:
        """For each tap, an index of the patches where it lies on the image, and of those pixels."""
        _, strides, dilations = self.window
        for taps in np.ndindex(self.window.size):
            inside, under = [], []
            for axis, (tap, stride) in enumerate(zip(taps, strides, strict=True)):
                origin = tap * dilations[axis] - int(self.before[axis])
                first = max(-(origin // stride), 0)
                stop = min((int(pixels[axis]) - 1 - origin) // stride + 1, int(positions[axis]))
                start, count = origin + first * stride, max(stop - first, 0)
                inside.append(slice(first, first + count))
                under.append(slice(start, start + count * stride, stride))
            yield (slice(None), *inside, *taps), (slice(None), *under)

    def patches(self, x: HostArray, fill: float = 0) -> HostArray:
        result = np.full((len(x), *self.extent, *self.window.size, x.shape[-1]), fill, x.dtype)
        for inside, under in self.overlaps(self.extent, x.shape[1:]):
            result[inside] = x[under]
        return result


# Windows, each with its padding before, its positions, and the pixels that it slides over.
EXAMPLES = (
    (Window((3, 2), (1, 1), (1, 1)), (1, 0), (4, 19), (4, 19)),
    (Window((3, 3), (2, 2), (1, 2)), (2, 1), (4, 3), (5, 7)),
)


@op
class Patches(Sliding):
    """What each window covers, as [batch, *extent, *taps, channels]. Padding reads as `fill`."""

    fill: float = 0
    form = Form.INDEXED
    dtypes = (*FLOATS, int64)

    def infer(self, x: Spec) -> Spec:
        self.require_axes(x, self.window.rank + 2)
        return Spec((x.shape[0], *self.extent, *self.window.size, x.shape[-1]), x.dtype)

    def reference(self, x: HostArray) -> HostArray:
        return self.patches(x, self.fill)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        return [Overlap(self.window, self.before, x.spec.shape[1:-1])(grad)]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for fill, (window, before, positions, pixels) in enumerate(EXAMPLES):
            yield cls(window, before, positions, fill), draw(2, *pixels, 9 - 8 * fill)


@op
class Overlap(Sliding):
    """Patches laid back on an image of `extent`, and summed where they overlap."""

    form = Form.INDEXED
    dtypes = FLOATS

    def infer(self, patches: Spec) -> Spec:
        self.require_axes(patches, 2 * self.window.rank + 2)
        if patches.shape[self.window.rank + 1 : -1] != self.window.size:
            raise ShapeError(f"needs patches of {list(self.window.size)}, not {patches}.")
        return Spec((patches.shape[0], *self.extent, patches.shape[-1]), patches.dtype)

    def reference(self, patches: HostArray) -> HostArray:
        result = np.zeros((len(patches), *self.extent, patches.shape[-1]), patches.dtype)
        for inside, under in self.overlaps(patches.shape[1:], self.extent):
            result[under] += patches[inside]
        return result

    def gradient(self, grad: Tensor, result: Tensor, patches: Tensor) -> Gradients:
        positions = patches.spec.shape[1 : self.window.rank + 1]
        return [Patches(self.window, self.before, positions)(grad)]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for channels, (window, before, positions, pixels) in zip((1, 9), EXAMPLES, strict=True):
            yield cls(window, before, pixels), draw(2, *positions, *window.size, channels)
        yield cls(Window((3,), (2,), (1,)), (1,), (20,)), draw(1, 10, 3, 1)


@op
class Enlarge(Op):
    """result[index] = x[index // factors], which a reader can compute rather than load."""

    factors: tuple[int, ...]
    form = Form.INDEXED
    dtypes = FLOATS
    is_final = True

    def infer(self, x: Spec) -> Spec:
        return Spec(tuple(dim * n for dim, n in zip(x.shape, self.factors, strict=True)), x.dtype)

    def reference(self, x: HostArray) -> HostArray:
        for axis, factor in enumerate(self.factors):
            x = x.repeat(factor, axis)
        return x

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((2, 3, 1)), draw(2, 3, 9)
