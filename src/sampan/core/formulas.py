"""Many sizes worked out at once, for plans that meet new shapes in every call."""

from collections.abc import Callable, Iterable

from sampan.core.size import Dim, Symbol, Values, settle

Evaluator = Callable[[Values], list[int]]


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
        terms = dim.terms.items()
        return " + ".join(" * ".join([f"{n:d}", *map(spell_symbol, m)]) for m, n in terms)

    source = f"lambda values: [{', '.join(map(spell, dims))}]"
    function: Evaluator = eval(source, {"__builtins__": {}, **symbols})
    return function
