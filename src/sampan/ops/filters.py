"""The convolutions' primitives, on channels-last images."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sampan.core.dtype import FLOATS, HostArray
from sampan.core.errors import ShapeError
from sampan.core.op import Form, Gradients
from sampan.core.registry import op
from sampan.core.size import Dim, Shape, product
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.ops.elementwise import cast, require_same_dtype, widen
from sampan.ops.panels import side_by_side
from sampan.ops.samples import Draw, Sample
from sampan.ops.views import Reshape
from sampan.ops.windows import EXAMPLES, Overlap, Patches, Sliding, Window


@dataclass(frozen=True)
class Filtering(Sliding):
    """Weighted sums over each window, which the kernel can finish with any elementwise chain."""

    form = Form.EPILOGUE
    dtypes = FLOATS
    retains_inputs = True

    def result(self, x: Spec, weight: Spec, inputs: Dim, outputs: Dim) -> Spec:
        require_same_dtype(x, weight)
        self.require_axes(x, self.window.rank + 2)
        if x.shape[-1] != inputs:
            raise ShapeError(
                f"got {x.shape[-1]} channels, but its weight and groups are for {inputs}. "
                f"Check data_format, or give the layer in_channels={x.shape[-1]}."
            )
        return Spec((x.shape[0], *self.extent, outputs), x.dtype)

    def multiply(self, x: HostArray, matrices: HostArray) -> HostArray:
        """The patches of each group by that group's [taps * inputs, outputs] matrix."""
        groups, depth, outputs = matrices.shape
        rows, taps = len(x) * math.prod(map(int, self.extent)), math.prod(self.window.size)
        patches = self.patches(x).reshape(rows, taps, groups, depth // taps)
        sums = np.moveaxis(patches, 2, 0).reshape(groups, rows, depth) @ matrices
        return sums.swapaxes(0, 1).reshape(len(x), *self.extent, groups * outputs)


@op
class Convolve(Filtering):
    """Convolution with a weight of [groups, *taps, inputs of a group, outputs of a group]."""

    def infer(self, x: Spec, weight: Spec) -> Spec:
        groups, *taps, inputs, outputs = weight.shape
        assert tuple(taps) == self.window.size
        return self.result(x, weight, groups * inputs, groups * outputs)

    def reference(self, x: HostArray, weight: HostArray) -> HostArray:
        depth = math.prod(weight.shape[1:-1])
        return self.multiply(x, weight.reshape(len(weight), depth, weight.shape[-1]))

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, weight: Tensor) -> Gradients:
        by_x = None if x.stop_gradient else scatter(self, grad, weight, x.spec.shape[1:-1])
        if weight.stop_gradient:
            return by_x, None
        groups, *taps, inputs, outputs = weight.shape
        rows, count = product(grad.shape[:-1]), product(taps)
        patches = Patches(self.window, self.before, self.extent)(x)
        left = Reshape((rows, count, groups, inputs))(patches).transpose([2, 1, 3, 0])
        left = Reshape((groups, count * inputs, rows))(left)
        right = Reshape((rows, groups, outputs))(grad).transpose([1, 0, 2])
        return by_x, Reshape(weight.spec.shape)(left @ right)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for groups, (window, before, positions, pixels) in enumerate(EXAMPLES, 1):
            weight = draw(groups, *window.size, 3, 17, low=-0.5, high=0.5)
            yield cls(window, before, positions), draw(2, *pixels, 3 * groups), weight
        yield cls(Window.point(1), (0,), (7,)), draw(1, 7, 9), draw(1, 1, 9, 2)


@op
class DepthwiseConvolve(Filtering):
    """Each channel convolved by itself, with a weight of [*taps, channels]."""

    def infer(self, x: Spec, weight: Spec) -> Spec:
        assert weight.shape[:-1] == self.window.size
        return self.result(x, weight, weight.shape[-1], weight.shape[-1])

    def reference(self, x: HostArray, weight: HostArray) -> HostArray:
        return (self.patches(x) * weight).sum(tuple(range(-weight.ndim, -1)))

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, weight: Tensor) -> Gradients:
        by_x = None if x.stop_gradient else scatter(self, grad, weight, x.spec.shape[1:-1])
        if weight.stop_gradient:
            return by_x, None
        terms = Patches(self.window, self.before, self.extent)(widen(x)) * _per_tap(widen(grad))
        return by_x, cast(terms.sum(list(range(x.ndim - 1))), weight.dtype)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for window, before, positions, pixels in EXAMPLES:
            yield cls(window, before, positions), draw(2, *pixels, 9), draw(*window.size, 9)


@op
class PackedConvolve(Filtering):
    """Convolve, by [groups, panels, taps * inputs, width]. No window may leave the image."""

    outputs: Dim  # Of a group.
    width: int
    sizes = ("before", "extent", "outputs")
    is_final = True

    def infer(self, x: Spec, panels: Spec) -> Spec:
        groups, _, depth, _ = panels.shape
        inputs = depth // math.prod(self.window.size)
        return self.result(x, panels, groups * inputs, groups * self.outputs)

    def reference(self, x: HostArray, panels: HostArray) -> HostArray:
        return self.multiply(x, side_by_side(panels)[..., : int(self.outputs)])

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        unpadded = cls(EXAMPLES[1][0], (0, 0), (4, 3), 17, 16)
        yield unpadded, draw(1, 9, 9, 6), draw(2, 2, 27, 16, low=-0.5, high=0.5)


def _per_tap(image: Tensor) -> Tensor:
    """The image, ready to broadcast against its patches."""
    return Reshape((*image.shape[:-1], *[1] * (image.ndim - 2), image.shape[-1]))(image)


def scatter(forward: Filtering, y: Tensor, weight: Tensor, pixels: Shape) -> Tensor:
    """The transpose of a convolution: each element of `y` goes back to the pixels of its window."""
    window, rank = forward.window, forward.window.rank
    is_depthwise = isinstance(forward, DepthwiseConvolve)
    if set(window.strides) == {1}:  # Then it is a convolution too, with the taps reversed.
        before = tuple(s - 1 - pad for s, pad in zip(window.spans, forward.before, strict=True))
        flipped = weight[(*[slice(None)] * (not is_depthwise), *[slice(None, None, -1)] * rank)]
        reverse = type(forward)(window, before, pixels)
        return reverse(y, flipped if is_depthwise else flipped.moveaxis(-1, -2))
    if is_depthwise:
        patches = _per_tap(widen(y)) * widen(weight)
    else:
        groups, *taps, inputs, outputs = weight.shape
        matrices = Reshape((groups, *[1] * rank, outputs, product(taps) * inputs))
        pointwise = Convolve(Window.point(rank), (0,) * rank, y.spec.shape[1:-1])
        sums = pointwise(widen(y), matrices(widen(weight).moveaxis(-1, 1)))
        sums = Reshape((*y.shape[:-1], groups, *taps, inputs))(sums).moveaxis(rank + 1, -2)
        patches = Reshape((*y.shape[:-1], *taps, groups * inputs))(sums)
    result = Overlap(window, forward.before, pixels)(patches)
    return result if y.dtype.wide is y.dtype else cast(result, y.dtype)
