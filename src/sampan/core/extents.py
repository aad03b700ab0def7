"""What `Tensor.shape` and `Tensor.size` give: a list and a number, which also act as PyTorch's."""

from typing import Any

from sampan.core.size import Dim, Shape, Size, product


class ShapeList(list[Dim]):
    """A list that also compares with tuples and joins them, as in `x.shape[:-1] + (heads, -1)`."""

    __slots__ = ()

    def __getitem__(self, index: Any) -> Any:
        found = list.__getitem__(self, index)
        return ShapeList(found) if type(index) is slice else found

    def __eq__(self, other: object) -> bool:
        return list.__eq__(self, list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __add__(self, other: Any) -> Any:
        return ShapeList([*self, *other]) if isinstance(other, list | tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return ShapeList([*other, *self]) if isinstance(other, list | tuple) else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)  # So that Paddle can read the pickle too.

    def numel(self) -> Dim:
        return product(self)


class _Callable:
    _shape: Shape

    def __call__(self, dim: int | None = None) -> Dim | list[Dim]:
        return ShapeList(self._shape) if dim is None else self._shape[dim]


class Count(_Callable, int):
    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class _SymbolicCount(_Callable, Size):
    pass


def count_of(shape: Shape) -> Dim:
    """The number of elements, which when called gives the shape, or one size."""
    total = product(shape)
    count = _SymbolicCount(total.terms) if isinstance(total, Size) else Count(total)
    count._shape = shape
    return count
