"""`Tensor.size`, which in Paddle is a number of elements, and also a method as in PyTorch."""

from sampan.core.size import Dim, Shape, Size, product


class _Callable:
    _shape: Shape

    def __call__(self, dim: int | None = None) -> Dim | list[Dim]:
        return list(self._shape) if dim is None else self._shape[dim]


class _Count(_Callable, int):
    pass


class _SymbolicCount(_Callable, Size):
    pass


def count_of(shape: Shape) -> Dim:
    total = product(shape)
    count = _SymbolicCount(total.terms) if isinstance(total, Size) else _Count(total)
    count._shape = shape
    return count
