"""Many sizes worked out at once, for plans that meet new shapes in every call."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from sampan.core.size import Dim, Symbol, Values, settle

Evaluator = Callable[[Values], list[int]]
Solver = Callable[[Sequence[Sequence[Dim]]], dict[Symbol, int]]


def evaluator(dims: Iterable[Dim]) -> Evaluator:
    """`evaluate` of each, once their scope is closed, as one Python expression.

    That is some fifty times quicker than walking the formulas. Its text holds only integers and
    numbered names.
    """
    symbols: dict[str, Symbol] = {}

    def spell_symbol(symbol: Symbol) -> str:
        if symbol.quotient:
            return f"(({spell(symbol.quotient[0])}) // {symbol.quotient[1]:d})"
        symbols[name := f"n{symbol.serial:d}"] = symbol
        return f"values[{name}]"

    def spell(dim: Dim) -> str:
        if isinstance(dim := settle(dim), int):
            return f"{dim:d}"
        factors = ([*map(spell_symbol, m), f"{n:d}"] for m, n in dim.terms.items())
        return " + ".join(" * ".join(each).removesuffix(" * 1") for each in factors)

    return _function(f"lambda values: [{', '.join(map(spell, dims))}]", symbols)


def solver(sources: Mapping[Symbol, tuple[int, int, int, int]]) -> Solver:
    """Each symbol's value, given an input, its axis, and that size's factor and constant."""
    symbols = {f"n{symbol.serial:d}": symbol for symbol in sources}

    def spell(place: int, axis: int, factor: int, constant: int) -> str:
        size = f"shapes[{place:d}][{axis:d}]"
        return size if (factor, constant) == (1, 0) else f"({size} - {constant:d}) // {factor:d}"

    items = ", ".join(f"{name}: {spell(*sources[symbol])}" for name, symbol in symbols.items())
    return _function(f"lambda shapes: {{{items}}}", symbols)


def _function(source: str, symbols: Mapping[str, Symbol]) -> Callable[..., Any]:
    function: Callable[..., Any] = eval(source, {"__builtins__": {}, **symbols})
    return function
