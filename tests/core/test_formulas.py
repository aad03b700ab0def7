"""Formulas compiled together give what the same arithmetic gives on integers."""

from hypothesis import given
from hypothesis import strategies as st

from sampan.core.formulas import evaluator
from sampan.core.size import Scope

SIZES = st.integers(0, 1000)


@given(SIZES, SIZES, st.integers(-9, 9), st.integers(1, 9))
def test_evaluator_matches_integer_arithmetic(height, width, shift, stride):
    def formulas(h, w):
        rows = (h + shift) // stride
        return [7, h, rows * w - 3 * h * h, (rows - w) // 2, w - (1 << 70)]

    scope = Scope()
    h, w = scope.symbol(20), scope.symbol(30)
    dims = formulas(h, w)
    scope.is_open = False
    assert evaluator(dims)({h.symbol: height, w.symbol: width}) == formulas(height, width)
