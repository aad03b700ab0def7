"""What is known of a tensor without its values: shape, dtype, and where its elements lie."""

from typing import NamedTuple

from sampan.core.dtype import DType
from sampan.core.errors import ShapeError
from sampan.core.size import Dim, Shape, example, identical, product, settle


class Spec(NamedTuple):
    shape: Shape
    dtype: DType

    @property
    def bytes(self) -> Dim:
        return product(self.shape) * self.dtype.bytes

    def settled(self) -> "Spec":
        return Spec(tuple(map(settle, self.shape)), self.dtype)

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class Layout(NamedTuple):
    """Element `index` lies at `offset + sum(index * strides)`, counted in elements."""

    shape: Shape
    strides: Shape
    offset: Dim = 0

    @classmethod
    def dense(cls, shape: Shape) -> "Layout":
        strides: list[Dim] = [1] * len(shape)
        for axis in range(len(shape) - 1, 0, -1):
            strides[axis - 1] = strides[axis] * shape[axis]
        return cls(shape, tuple(strides))

    @property
    def is_dense(self) -> bool:
        """Whether the elements follow each other in row-major order, from `offset` on."""
        expected: Dim = 1
        for dim, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if not identical(dim, 1) and not identical(stride, expected):
                return False
            expected *= dim
        return True

    @property
    def repeats_elements(self) -> bool:
        pairs = zip(self.shape, self.strides, strict=True)
        return 0 in self.strides and any(stride == 0 and dim > 1 for dim, stride in pairs)

    def expanded(self, shape: Shape) -> "Layout":
        kept = (0 if identical(d, 1) else s for d, s in zip(self.shape, self.strides, strict=True))
        return Layout(shape, (*[0] * (len(shape) - len(self.shape)), *kept), self.offset)

    def reshaped(self, shape: Shape) -> "Layout | None":
        """The same elements under another shape, or None if only a copy can give that."""
        if self.is_dense:
            return Layout.dense(shape)._replace(offset=self.offset)
        # From the innermost axis out, new axes must tile each evenly strided run of old ones.
        runs: list[tuple[Dim, Dim]] = []
        for dim, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if runs and identical(stride, runs[-1][0] * runs[-1][1]):
                runs[-1] = (runs[-1][0] * dim, runs[-1][1])
            elif not identical(dim, 1):
                runs.append((dim, stride))
        strides: list[Dim] = []
        covered: Dim = 1
        for dim in shape[::-1]:
            strides.append(covered * runs[0][1] if runs else 0)
            covered *= dim
            if runs and identical(covered, runs[0][0]):
                runs, covered = runs[1:], 1
        return None if runs else Layout(shape, tuple(strides[::-1]), self.offset)


def broadcast(*shapes: Shape) -> Shape:
    result = shapes[0]
    for shape in shapes[1:]:
        rank = max(len(result), len(shape))
        left, right = ((1,) * (rank - len(each)) + each for each in (result, shape))
        dims = tuple(map(_broadcast_dim, left, right))
        if any(dim is None for dim in dims):
            listed = " and ".join(str(list(each)) for each in shapes)
            raise ShapeError(
                f"cannot broadcast {listed}. Counted from the last axis, sizes must be equal or 1."
            )
        result = tuple(dim for dim in dims if dim is not None)
    return result


def _broadcast_dim(left: Dim, right: Dim) -> "Dim | None":
    if identical(right, 1):
        return left
    if identical(left, 1):
        return right
    # Examples are compared first, so that only the question with the answer "yes" is recorded.
    for condition, result in ((right, left), (1, right)):
        if example(left) == example(condition) and left == condition:
            return result
    return left if right == 1 else None
