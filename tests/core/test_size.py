from hypothesis import given
from hypothesis import strategies as st

from sampan.core.size import Scope, ceil_divide, evaluate, identical, settle

SMALL = st.integers(0, 30)


def formulas(a, b):
    return [(a + 2) * (b - a), 6 * a * b // 3, 5 - a * -b, ceil_divide(a * b + 1, 16), a * 4 % 2]


@given(SMALL, SMALL, SMALL, SMALL)
def test_formulas_agree_with_integers_in_other_calls(a, b, other_a, other_b):
    scope = Scope()
    first, second = scope.symbol(a), scope.symbol(b)
    values = {first.symbol: other_a, second.symbol: other_b}
    assert [evaluate(f, values) for f in formulas(first, second)] == formulas(other_a, other_b)


@given(SMALL, SMALL)
def test_a_comparison_limits_the_calls_that_are_admitted(example, other):
    scope = Scope()
    size = scope.symbol(example)
    assert (size > 10) == (example > 10)
    assert scope.admits({size.symbol: other}) == ((other > 10) == (example > 10))


def test_equality_is_learnt_and_solved():
    scope = Scope()
    batch, rows, width = scope.symbol(4), scope.symbol(5), scope.symbol(6)
    assert rows == batch + 1
    assert batch * width * 2 == batch * 12
    assert identical(rows - batch, 1) and settle(width) == 6
    assert not isinstance(settle(batch), int)
