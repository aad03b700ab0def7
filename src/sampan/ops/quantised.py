"""Products in int8, which need no calibration: each row and each column has a scale of its own.

Of n steps, word k holds the codes of terms k, n + k, 2n + k and 3n + k from its lowest byte up, so
that making the words moves nothing between lanes. After the n words come two float32s' bits.
"""

from collections.abc import Iterator

import numpy as np

from sampan.core.dtype import FLOATS, HostArray, float32, uint32
from sampan.core.op import Form, Op
from sampan.core.registry import op
from sampan.core.size import ceil_divide
from sampan.core.spec import Spec
from sampan.ops.panels import PanelProduct, Panels, side_by_side
from sampan.ops.samples import Draw, Sample

CODES, TRAILER = 4, 2  # In a word; and the words after a row's or a column's codes.
ROW_STEPS, COLUMN_STEPS = 255, 127
GREATEST_DEPTH = (2**31 - 1) // (ROW_STEPS * COLUMN_STEPS)  # No sum of so many leaves int32.
LEAST_SCALE = 2.0**-126  # Its reciprocal is finite.


@op
class QuantiseRows(Op):
    """x is about least + scale * code, for codes from 0 to 255. The trailer is scale and least.

    Counting from the least gives all 256 codes to an activation that is hardly ever negative.
    A row that is not finite has a scale that is not, and so has no finite product.
    """

    form = Form.PROLOGUE
    dtypes = FLOATS
    is_final = True

    def infer(self, x: Spec) -> Spec:
        rows, depth = x.shape
        return Spec((rows, ceil_divide(depth, CODES) + TRAILER), uint32)

    def reference(self, x: HostArray) -> HostArray:
        x = x.astype(np.float32).T
        least = x.min(0)
        scale = np.maximum((x.max(0) - least) * np.float32(1 / ROW_STEPS), np.float32(LEAST_SCALE))
        codes = np.rint((x - least).astype(np.float64) * (1 / scale))
        return _words(codes.astype(np.uint8), scale, least).T

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), draw(3, 1)
        yield cls(), draw(5, 131)


@op
class PackQuantised(Panels):
    """y is about scale * code, for codes from -127 to 127. The trailer is scale and the sum of all
    scale * code, which is what a row's `least` is multiplied by."""

    def infer(self, y: Spec) -> Spec:
        depth, _ = y.shape
        return Spec((self.panels, ceil_divide(depth, CODES) + TRAILER, self.width), uint32)

    def reference(self, y: HostArray) -> HostArray:
        y = np.ascontiguousarray(y, np.float32)
        scale = np.maximum(np.abs(y).max(0) / np.float32(COLUMN_STEPS), np.float32(LEAST_SCALE))
        codes = np.rint(y / scale).astype(np.int8)
        total = codes.sum(0, dtype=np.int32).astype(np.float32) * scale
        return self.arranged(_words(codes.view(np.uint8), scale, total))

    def unpacked(self, panels: HostArray) -> HostArray:
        codes, scale, _ = _parts(side_by_side(panels))
        return codes.view(np.int8) * scale

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(2, 16), draw(5, 17)
        yield cls(1, 64), draw(72, 9)


@op
class QuantisedMatmul(PanelProduct):
    """`QuantiseRows`' words by `PackQuantised`'s. Codes are multiplied and summed exactly."""

    dtypes = (uint32,)

    def infer(self, x: Spec, panels: Spec) -> Spec:
        return self.spec(x.shape, panels.shape, x.shape[-1], float32)

    def reference(self, x: HostArray, panels: HostArray) -> HostArray:
        codes, scale, least = _parts(x.T)
        weights, weight_scale, total = _parts(side_by_side(panels)[:, : int(self.shape[-1])])
        sums = codes.T.astype(np.float64) @ weights.view(np.int8)
        result = sums * scale[:, None] * weight_scale + np.outer(least.astype(np.float64), total)
        return result.reshape(self.shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        floats = Draw(float32, draw.generator)
        for width, depth in [(16, 5), (64, 18)]:
            x = QuantiseRows().reference(floats(13, depth))
            panels = PackQuantised(-(-70 // width), width).reference(floats(depth, 70))
            yield cls((13, 70), width), np.ascontiguousarray(x), np.ascontiguousarray(panels)


def _words(codes: HostArray, *trailer: HostArray) -> HostArray:
    """Each column of bytes as a column of words."""
    steps = -(-len(codes) // CODES)
    words = np.zeros((steps + TRAILER, codes.shape[1]), np.uint32)
    for byte in range(CODES):
        own = codes[byte * steps : (byte + 1) * steps]
        words[: len(own)] |= own.astype(np.uint32) << 8 * byte
    words[steps:] = np.stack(trailer).view(np.uint32)
    return words


def _parts(words: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    codes = [(words[:-TRAILER] >> 8 * byte).astype(np.uint8) for byte in range(CODES)]
    first, second = words[-TRAILER:].view(np.float32)
    return np.concatenate(codes), first, second
