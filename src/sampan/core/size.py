"""Symbolic dimensions: polynomials in sizes that are known only when a plan is called.

While a function is being captured, a `Size` acts as the integer that it is in that call, and each
question asked of it is recorded in its `Scope`, so that the graph is reused only where the answers
are the same. Once the scope is closed, `==` compares formulas.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sampan.core.errors import caller_location
from sampan.core.mode import CannotCapture, mode

_serials = itertools.count()


@dataclass(eq=False)
class Scope:
    """The symbols of one capture, and the conditions under which its graph is right."""

    is_open: bool = True
    conditions: list[tuple[Size, Callable[[int], bool]]] = field(default_factory=list)
    quotients: dict[object, Symbol] = field(default_factory=dict)

    def symbol(self, example: int) -> Size:
        return Size({(Symbol(self, example),): 1})

    def admits(self, values: Values) -> bool:
        return all(holds(evaluate(size, values)) for size, holds in self.conditions)


@dataclass(eq=False)
class Symbol:
    scope: Scope
    example: int
    serial: int = field(default_factory=_serials.__next__)
    bound: Dim | None = None  # What the symbol turned out to equal.
    quotient: tuple[Size, int] | None = None  # Set if it stands for one, rounded down.
    is_data: bool = False  # Whether it depends on values, and so has no true example.

    def value(self, values: Values) -> int:
        if self.quotient is None:
            return values[self]
        return evaluate(self.quotient[0], values) // self.quotient[1]

    def learnt(self) -> Dim | None:
        if self.bound is None and self.quotient:
            dividend, divisor = self.quotient
            if (settled := settle(dividend)) is not dividend:
                self.bound = quotient(settled, divisor)
        return self.bound

    def __repr__(self) -> str:
        return "(({})//{})".format(*self.quotient) if self.quotient else f"n{self.serial}"


def _as_int(function: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """An operator that no formula can express, and its reflection. They fix the size."""
    return lambda size, *other: function(int(size), *other), lambda size, x: function(x, int(size))


class Size:
    __slots__ = ("terms",)

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms

    @property
    def symbols(self) -> list[Symbol]:
        return sorted({s for monomial in self.terms for s in monomial}, key=lambda s: s.serial)

    @property
    def symbol(self) -> Symbol | None:
        """The symbol, if the formula is nothing more."""
        first = self.symbols[0]
        return first if self.terms == {(first,): 1} else None

    @property
    def linear(self) -> tuple[Symbol, int, int] | None:
        """(n, a, b) if the formula is a*n + b, so that its value gives n's."""
        first = self.symbols[0]
        if first.quotient or not self.terms.keys() <= {(first,), ()}:
            return None
        return first, self.terms[first,], self.terms.get((), 0)

    def __add__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Size):
            return self.fixed() + other if isinstance(other, float) else NotImplemented
        return _collect([*_terms(self), *_terms(other)])

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Size):
            return self.fixed() * other if isinstance(other, float) else NotImplemented
        return _collect((a + b, m * n) for a, m in _terms(self) for b, n in _terms(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Size):
            return self.fixed() // other
        if isinstance(other := settle(other), int) and other > 0:
            return quotient(self, other)
        # Symbols are given up one by one, inner ones first, until the quotient is a formula.
        while (exact := divide_exactly(self, other)) is None:
            free = [s for dim in (self, other) for monomial, _ in _terms(dim) for s in monomial]
            if not free:
                return example(self) // example(other)
            Size({(max(free, key=lambda symbol: symbol.serial),): 1}).fixed()
        return exact

    def __rfloordiv__(self, other: int) -> int:
        return other // int(self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    __truediv__, __rtruediv__ = _as_int(operator.truediv)
    __pow__, __rpow__ = _as_int(operator.pow)
    __divmod__, __rdivmod__ = _as_int(divmod)
    __lshift__, __rlshift__ = _as_int(operator.lshift)
    __rshift__, __rrshift__ = _as_int(operator.rshift)
    __abs__, __rmod__ = _as_int(abs)[0], _as_int(operator.mod)[1]

    def fixed(self) -> int:
        """Give up on this size varying: the graph will serve today's value only."""
        _assume_zero(self - example(self))
        return example(self)

    __index__ = fixed

    def __float__(self) -> float:
        return float(self.fixed())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.fixed(), dtype)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, int | Size):
            return self.fixed() == other if isinstance(other, float) else NotImplemented
        difference = self - other
        if isinstance(difference, int):
            return difference == 0
        if not difference.symbols[0].scope.is_open:
            return False
        if example(difference) != 0:
            return not _ask(difference, lambda value: value != 0)
        _assume_zero(difference)
        return True

    def __hash__(self) -> int:
        if self.symbols[0].scope.is_open:  # It must find the integer's place in a set.
            return hash(self.fixed())
        return hash(frozenset(self.terms.items()))

    def __bool__(self) -> bool:
        return self != 0

    def __ge__(self, other: Dim) -> bool:
        return self._compare(operator.ge, other)

    def __le__(self, other: Dim) -> bool:
        return self._compare(operator.le, other)

    def __gt__(self, other: Dim) -> bool:
        return self._compare(operator.gt, other)

    def __lt__(self, other: Dim) -> bool:
        return self._compare(operator.lt, other)

    def _compare(self, holds: Callable[[int, int], bool], other: Dim) -> bool:
        if not isinstance(other, int | Size):
            return holds(self.fixed(), other)
        return _ask(self - other, lambda value: holds(value, 0))

    def __format__(self, form: str) -> str:
        return format(self.fixed() if self.symbols[0].scope.is_open else repr(self), form)

    def __repr__(self) -> str:
        if self.symbols[0].scope.is_open:
            return str(example(self))  # Messages during capture speak of the user's tensors.
        products = (
            [*([n] if n != 1 or not symbols else []), *symbols] for symbols, n in self.terms.items()
        )
        return "+".join("*".join(map(str, factors)) for factors in products)


Dim = int | Size
Shape = tuple[Dim, ...]
Monomial = tuple[Symbol, ...]
Values = Mapping[Symbol, int]


def settle(dim: Dim) -> Dim:
    """The formula with all that has been learnt about its symbols put in."""
    if isinstance(dim, int) or all(s.learnt() is None for m in dim.terms for s in m):
        return dim
    total: Dim = 0
    for monomial, coefficient in dim.terms.items():
        factors = (Size({(s,): 1}) if s.bound is None else settle(s.bound) for s in monomial)
        total += coefficient * product(factors)
    return total


def evaluate(dim: Dim, values: Values) -> int:
    return sum(n * math.prod(s.value(values) for s in monomial) for monomial, n in _terms(dim))


def example(dim: Dim) -> int:
    """The value in the call that was captured."""
    return sum(n * math.prod(s.example for s in monomial) for monomial, n in _terms(dim))


def identical(first: Dim, second: Dim) -> bool:
    """Whether two sizes are equal in every call. Unlike `==`, this assumes nothing."""
    difference = first - second
    return isinstance(difference, int) and difference == 0


def is_negative(dim: Dim) -> bool:
    """Like `dim < 0`, but asks nothing of a formula that never can be, or was asked in capture."""
    doubtful = isinstance(dim, Size) and dim.symbols[0].scope.is_open
    return dim < 0 if doubtful and any(n < 0 for _, n in _terms(dim)) else example(dim) < 0


def same_shape(first: Sequence[Dim], second: Sequence[Dim]) -> bool:
    return len(first) == len(second) and all(map(identical, first, second))


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result *= dim
    return result


def divide_exactly(dividend: Dim, divisor: Dim) -> Dim | None:
    if identical(dividend, divisor) and not identical(divisor, 0):
        return 1
    if len(terms := _terms(divisor)) != 1:
        return None
    [(symbols, number)] = terms
    divided = []
    for monomial, coefficient in _terms(dividend):
        rest = list(monomial)
        for symbol in symbols:
            if symbol not in rest:
                return None
            rest.remove(symbol)
        if coefficient % number:
            return None
        divided.append((tuple(rest), coefficient // number))
    return _collect(divided)


def quotient(dividend: Dim, divisor: int) -> Dim:
    """`dividend // divisor` in a normal form, so that two roads to one size give one formula."""
    if isinstance(dividend, int):
        return dividend // divisor
    whole = _collect((monomial, n // divisor) for monomial, n in _terms(dividend))
    rest = dividend - whole * divisor
    if isinstance(rest, int):
        return whole
    if (common := math.gcd(divisor, *(n for monomial, n in _terms(rest) if monomial))) > 1:
        reduced = _collect((monomial, n // common) for monomial, n in _terms(rest))
        return whole + quotient(reduced, divisor // common)
    first = rest.symbols[0]
    if first.quotient and isinstance(constant := rest - Size({(first,): 1}), int):
        inner, factor = first.quotient
        return whole + quotient(inner + constant * factor, factor * divisor)
    symbol = Symbol(first.scope, example(rest) // divisor, quotient=(rest, divisor))
    symbol.is_data = depends_on_data(rest)
    key = (frozenset(rest.terms.items()), divisor)
    return whole + Size({(first.scope.quotients.setdefault(key, symbol),): 1})


def ceil_divide(dividend: Dim, divisor: int) -> Dim:
    return quotient(dividend + (divisor - 1), divisor)


def bucket(size: int) -> int:
    """Rounded up to one of eight sizes in each doubling, which adds an eighth at most."""
    return size + -size % (1 << max(size.bit_length() - 4, 0))


def unknown() -> Size:
    """A size that a host step finds as the plan runs. A function that asks of it runs eagerly."""
    assert mode.capture
    return Size({(Symbol(mode.capture.scope, example=1009, is_data=True),): 1})


def depends_on_data(dim: Dim) -> bool:
    return isinstance(dim, Size) and any(symbol.is_data for symbol in dim.symbols)


def _require_answerable(size: Size) -> None:
    assert size.symbols[0].scope.is_open, f"{size} is not known until the plan is called"
    if depends_on_data(size):
        raise CannotCapture(f"{caller_location()} needs a size that depends on a tensor's values")


def _terms(dim: Dim) -> list[tuple[Monomial, int]]:
    dim = settle(dim)
    if isinstance(dim, Size):
        return list(dim.terms.items())
    return [((), dim)] if dim else []


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    sums: dict[Monomial, int] = defaultdict(int)
    for monomial, coefficient in terms:
        sums[tuple(sorted(monomial, key=lambda s: s.serial))] += coefficient
    kept = {monomial: coefficient for monomial, coefficient in sums.items() if coefficient}
    return Size(kept) if any(kept) else kept.get((), 0)


def _ask(size: Dim, question: Callable[[int], bool]) -> bool:
    answer = question(example(size))
    if isinstance(size, Size):
        _require_answerable(size)
        size.symbols[0].scope.conditions.append((size, lambda value: question(value) == answer))
    return answer


def _assume_zero(difference: Dim) -> None:
    """Bind symbols until the formula is zero, solving for one where that is possible."""
    while isinstance(difference := settle(difference), Size):
        _require_answerable(difference)
        # Later symbols are inner dimensions, which are the likelier to be fixed by the model.
        candidates = difference.symbols[::-1]
        if rounded := next((s.quotient for s in candidates if s.quotient), None):
            _assume_remainder(*rounded)
            continue
        for symbol in candidates:
            factor = difference.terms.get((symbol,), 0)
            rest = difference - factor * Size({(symbol,): 1})
            if isinstance(rest, Size) and symbol in rest.symbols:
                continue
            # Sizes that must add up to a constant are parts of a width, and are better fixed.
            solution = divide_exactly(rest, -factor)
            if solution is not None and all(n > 0 for monomial, n in _terms(solution) if monomial):
                symbol.bound = solution
                return
        candidates[0].bound = candidates[0].example


def _assume_remainder(dividend: Size, divisor: int) -> None:
    """Hold a symbol of the dividend to its present remainder, so that it needs no rounding."""
    symbol = dividend.symbols[-1]
    if symbol.quotient:
        return _assume_remainder(*symbol.quotient)
    times, remainder = divmod(symbol.example, divisor)
    # A size that holds the divisor only once is nearly always a width that the model fixes.
    symbol.bound = symbol.scope.symbol(times) * divisor + remainder if times > 1 else symbol.example
