"""Products spelt with index letters or axis lists."""

import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from sampan.core.errors import ShapeError, caller_location
from sampan.core.size import Dim, example, identical, product
from sampan.core.spec import broadcast
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import as_ints
from sampan.ops.elementwise import cast, widen
from sampan.ops.products import matmul
from sampan.ops.views import Axes, Reshape, axes_of, expand

__all__ = ["einsum", "tensordot"]

Label = str | int  # A letter; or an axis of the ellipsis, counted from its end.
_SUBSCRIPTS = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Term(NamedTuple):
    values: Tensor
    labels: list[Label]

    def sizes(self, labels: Sequence[Label]) -> list[Dim]:
        return [self.values.shape[self.labels.index(label)] for label in labels]

    def arranged(self, labels: Sequence[Label]) -> Tensor:
        order = [self.labels.index(label) for label in labels]
        return self.values if order == sorted(order) else self.values.transpose(order)

    def summed_to(self, needed: set[Label]) -> "_Term":
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        values = self.values.sum(axes, self.values.dtype) if axes else self.values
        return _Term(values, [label for label in self.labels if label in needed])


def _refuse(cause: str) -> ShapeError:
    return ShapeError(f"{caller_location()}: {cause}.")


def _labels(subscripts: str, rank: int | None, spread: int = 0) -> list[Label]:
    """An operand's ellipsis has the axes that its `rank` leaves. The result's has `spread`."""
    if not (parts := _SUBSCRIPTS.fullmatch(subscripts)):
        raise _refuse(f"einsum's subscripts are letters and at most one '...', not {subscripts!r}")
    before, ellipsis, after = parts.groups()
    spread = spread if rank is None else rank - len(before + after)
    if spread < 0 or (spread and rank is not None and not ellipsis):
        raise _refuse(f"einsum has the subscripts {subscripts!r} for a tensor of {rank} axes")
    return [*before, *range(-spread if ellipsis else 0, 0), *after]


def _without_repeats(values: Tensor, labels: list[Label]) -> _Term:
    for first, second in itertools.combinations(range(len(labels)), 2):
        if (label := labels[first]) == labels[second]:
            if values.shape[first] != values.shape[second]:
                raise _refuse(f"einsum's {label!r} names axes of two sizes in {values.shape}")
            others = [each for axis, each in enumerate(labels) if axis not in (first, second)]
            return _without_repeats(values.diagonal(0, first, second), [*others, label])
    return _Term(values, labels)


def _product(x: _Term, y: _Term, needed: set[Label]) -> _Term:
    """One matmul: shared labels are its batch if they are `needed` later, and its depth if not."""
    x, y = x.summed_to(needed | {*y.labels}), y.summed_to(needed | {*x.labels})
    shared = [label for label in x.labels if label in y.labels]
    batch, depth = ([each for each in shared if (each in needed) is kept] for kept in (True, False))
    rows, columns = ([each for each in term.labels if each not in shared] for term in (x, y))
    try:
        deep = broadcast(tuple(x.sizes(depth)), tuple(y.sizes(depth)))
    except ShapeError:
        raise _refuse(f"cannot sum over axes of {x.sizes(depth)} and {y.sizes(depth)}") from None

    def matrices(term: _Term, free: list[Label]) -> Tensor:
        whole = expand(term.arranged([*batch, *free, *depth]), [*term.sizes(batch + free), *deep])
        return Reshape((*term.sizes(batch), product(term.sizes(free)), product(deep)))(whole)

    left, right = matrices(x, rows), matrices(y, columns).moveaxis(-1, -2)
    result = left * right if identical(product(deep), 1) else matmul(left, right)
    shape = (*result.shape[:-2], *x.sizes(rows), *y.sizes(columns))
    return _Term(Reshape(shape)(result), [*batch, *rows, *columns])


def _contract(terms: list[_Term], output: list[Label]) -> Tensor:
    """Multiplies two terms at a time: each time, the two whose product is smallest."""

    def needed_after(pair: tuple[int, int]) -> set[Label]:
        return {*output}.union(*(term.labels for i, term in enumerate(terms) if i not in pair))

    def size_of(pair: tuple[int, int]) -> int:
        dims = {label: terms[i].sizes([label])[0] for i in pair for label in terms[i].labels}
        return example(product(dims.get(label, 1) for label in needed_after(pair)))

    dtypes = {term.values.dtype for term in terms}
    terms = [_Term(widen(values), labels) for values, labels in terms]
    while len(terms) > 1:
        first, second = pair = min(itertools.combinations(range(len(terms)), 2), key=size_of)
        terms[first] = _product(terms[first], terms[second], needed_after(pair))
        del terms[second]
    result = terms[0].summed_to({*output}).arranged(output)
    narrow = dtypes.pop()
    return result if dtypes or narrow.wide is narrow else cast(result, narrow)


def einsum(equation: str, *operands: Tensor) -> Tensor:
    """Sums of products, as in "bij,bjk->bik". With no "->", letters used once remain, sorted."""
    inputs, arrow, wanted = equation.replace(" ", "").partition("->")
    if len(subscripts := inputs.split(",")) != len(operands):
        raise _refuse(f"{equation!r} is for {len(subscripts)} tensors, not {len(operands)}")
    labels = [_labels(each, x.ndim) for each, x in zip(subscripts, operands, strict=True)]
    used = [label for each in labels for label in each]
    if not arrow:
        wanted = "..." + "".join(
            sorted(x for x in used if isinstance(x, str) and used.count(x) == 1)
        )
    output = _labels(wanted, None, len({label for label in used if isinstance(label, int)}))
    if len({*output} & {*used}) != len(output):
        raise _refuse(f"each letter of the result of {equation!r} must be an input's, used once")
    return _contract(list(map(_without_repeats, operands, labels)), output)


def tensordot(x: Tensor, y: Tensor, axes: Axes | Sequence[Axes] = 2, name: Name = None) -> Tensor:
    """Sums over x's last and y's first `axes`; or over those listed, for both or for each."""
    lists: Any = axes.tolist() if isinstance(axes, Tensor) else axes
    if isinstance(lists, int):
        if not 0 <= lists <= min(x.ndim, y.ndim):
            raise _refuse(f"tensordot cannot sum over {lists} axes of {x.shape} and {y.shape}")
        lists = [range(x.ndim - lists, x.ndim), range(lists)]
    if all(isinstance(each, int) for each in lists):
        lists = [lists]
    left, right = as_ints(lists[0]), as_ints(lists[:2][-1])
    # The shorter list goes on as the longer one does.
    of_x = axes_of((*left, *right[len(left) :]), x.ndim)
    of_y = axes_of((*right, *left[len(right) :]), y.ndim)
    if len({*of_x}) < len(of_x) or len({*of_y}) < len(of_y):
        raise _refuse(f"tensordot has an axis twice in {of_x} and {of_y}")
    x_labels: list[Label] = [*range(x.ndim)]
    y_labels: list[Label] = [
        of_x[of_y.index(i)] if i in of_y else x.ndim + i for i in range(y.ndim)
    ]
    output = [label for label in x_labels + y_labels if label not in of_x]
    return _contract([_Term(x, x_labels), _Term(y, y_labels)], output)
