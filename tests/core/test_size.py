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


def strided(size, steps):
    for kernel, stride, padding in steps:
        size = (size + 2 * padding - kernel) // stride + 1
    return size


STEPS = st.lists(st.tuples(st.integers(1, 5), st.integers(1, 4), st.integers(0, 2)), max_size=5)


@given(STEPS, st.integers(0, 500), st.integers(0, 500))
def test_quotients_of_quotients_agree_with_integers(steps, example, other):
    size = Scope().symbol(example)
    formula = strided(size, steps) - (3 * size + 1) // 6 * (size * size % 4)
    want = strided(other, steps) - (3 * other + 1) // 6 * (other * other % 4)
    assert evaluate(formula, {size.symbol: other}) == want


def test_two_roads_to_a_quotient_give_one_formula():
    size = Scope().symbol(100)
    assert identical(strided(size, [(3, 2, 1), (5, 2, 2)]), ceil_divide(size, 4))


def test_an_equality_of_quotients_holds_only_the_remainder():
    size = Scope().symbol(96)
    assert ceil_divide(size, 32) * 2 == ceil_divide(size, 16)
    assert settle(size).linear[1:] == (32, 0)
