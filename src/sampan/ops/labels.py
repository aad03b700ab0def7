"""Class numbers and lengths, and the tensors that they stand for."""

from collections.abc import Iterator

import numpy as np

from sampan.core.dtype import FLOATS, INDICES, DTypeName, HostArray
from sampan.core.errors import DataError, DTypeError, IndexRangeError, ShapeError, caller_location
from sampan.core.op import Form, Gradients, Op
from sampan.core.registry import op
from sampan.core.spec import Spec
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimLike, as_dim
from sampan.ops.creation import arange
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.samples import Draw, Sample

__all__ = ["label_smooth", "sequence_mask"]


@op
class PickLabel(Op):
    """result[i...] = scores[i..., labels[i...]], or 0 where the label is `ignored`."""

    ignored: int | None = None
    form = Form.INDEXED
    dtypes = FLOATS
    retains_inputs = True

    def infer(self, scores: Spec, labels: Spec) -> Spec:
        if labels.dtype not in INDICES:
            raise DTypeError(f"needs int32 or int64 labels, not {labels.dtype}. Cast them.")
        if not scores.shape or scores.shape[:-1] != labels.shape:
            raise ShapeError(f"needs a label for each row of {scores}, but got {labels}.")
        return Spec(labels.shape, scores.dtype)

    def fault(self, value: int, limit: int) -> IndexRangeError:
        return IndexRangeError(
            f"got the label {value}, but there are {limit} classes. "
            f"Labels must lie in [0, {limit}), or be the loss's ignore_index."
        )

    def reference(self, scores: HostArray, labels: HostArray) -> HostArray:
        classes, flat = scores.shape[-1], labels.ravel()
        # Read as unsigned, a negative label is a huge one.
        in_range = flat.size and flat.view(f"u{flat.itemsize}").max() < classes
        if in_range and (self.ignored is None or self.ignored < 0):
            return scores.reshape(-1, classes)[np.arange(flat.size), flat].reshape(labels.shape)
        counted = labels != self.ignored
        if (outside := counted & ((labels < 0) | (labels >= classes))).any():
            raise self.fault(labels[outside][0], classes)
        rows = np.flatnonzero(counted)
        result = np.zeros(labels.size, scores.dtype)
        result[rows] = scores.reshape(labels.size, classes)[rows, flat[rows]]
        return result.reshape(labels.shape)

    def gradient(self, grad: Tensor, result: Tensor, scores: Tensor, labels: Tensor) -> Gradients:
        if self.ignored is not None and self.ignored >= 0:
            grad = where(labels == self.ignored, 0, grad)
        return where(is_class(labels, scores.shape[-1]), grad.unsqueeze(-1), 0), None

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), draw(5), draw.indices(5)
        yield cls(1), draw(3, 17, 3), draw.indices(3, 3, 17).astype(np.int32)
        yield cls(-1), draw(19, 2), draw.indices(3, 19) - 1
        yield cls(), draw(0, 3), draw.indices(3, 0)


def is_class(labels: Tensor, classes: DimLike) -> Tensor:
    """[..., classes] of whether each label is each class."""
    return labels.unsqueeze(-1) == arange(classes, dtype=labels.dtype)


def label_smooth(
    label: Tensor, prior_dist: Tensor | None = None, epsilon: float = 0.1, name: Name = None
) -> Tensor:
    """(1 - epsilon) * label + epsilon * prior, which by default is uniform over the last axis."""
    if not 0 <= epsilon <= 1:
        raise DataError(f"{caller_location()}: a smoothing of {epsilon} is not between 0 and 1.")
    wide = widen(label)
    prior = 1 / wide.new_full([], label.shape[-1]) if prior_dist is None else widen(prior_dist)
    prior = prior.flatten() if prior.ndim else prior
    return cast((1 - epsilon) * wide + epsilon * prior, label.dtype)


def steps_of(x: Tensor, axis: int) -> list[Tensor]:
    """`unbind`, by halves. A part's gradient is as large as what it was cut from, so cutting each
    step from the whole would make the backward pass quadratic in the length."""
    half, before = int(x.shape[axis]) // 2, (slice(None),) * axis
    if not half:
        return [x.squeeze(axis)] if x.shape[axis] else []
    return steps_of(x[*before, :half], axis) + steps_of(x[*before, half:], axis)


def sequence_mask(
    x: Tensor, maxlen: DimLike | None = None, dtype: DTypeName = "int64", name: Name = None
) -> Tensor:
    """[..., maxlen] of whether each position is within the length that `x` holds."""
    positions = arange(int(x.max()) if maxlen is None else as_dim(maxlen))
    return cast(cast(positions, x.dtype) < x.unsqueeze(-1), dtype)
