import random

import pytest
import sympy

from rl_cli.environments.maths.estimate import clearly_differ
from rl_cli.environments.maths.symbolic import symbolically_equal

PIECES = ["2", "3", "10", "0.5", "x", "y", "\\pi", "+", "-", "^", "^2", "(", ")", "{", "}", ",", "]", " "]
PIECES += ["\\cdot ", "\\sqrt{2}", "\\sqrt{", "\\frac{1}{2}", "\\frac{", "}{", "(x+1)"]


def formula(rng, depth):
    x, y = sympy.symbols("x y")
    if not depth:
        return rng.choice([x, y, sympy.pi, sympy.Integer(rng.randint(2, 12)), sympy.sqrt(rng.randint(2, 12))])
    a, b = formula(rng, depth - 1), formula(rng, rng.randrange(depth))
    return rng.choice([a + b, a - b, a * b, a / (b**2 + 1), a**2])


@pytest.mark.parametrize(
    ("given", "gold"),
    [
        (r"2\sqrt{3}", r"3\sqrt{2}"),
        ("x^2 + 5x + 6", "(x+2)(x+4)"),
        (r"\dfrac{\pi}{2}", "2"),
        (r"\left(3, 7\right]", "(3, 8]"),
        ("-x^2", "(-x)^2"),
    ],
)
def test_usual_wrong_answers_need_no_verifier(given, gold):
    assert clearly_differ(given, gold) and clearly_differ(gold, given)


@pytest.mark.parametrize(
    ("given", "gold"),
    [
        (r"2\frac{1}{2}", r"\frac{5}{2}"),
        ("2^10", "1024"),
        ("(1,000)", "1000"),
        ("5 m", "5"),
        ("x + 10^{20} - 10^{20}", "x"),
        (r"\sqrt{-4}", "2i"),
        ("(" * 400 + "1", "2"),
    ],
)
def test_doubtful_notation_is_left_to_the_verifier(given, gold):
    assert not clearly_differ(given, gold)


def test_two_spellings_of_one_formula_never_differ():
    rng, told_apart = random.Random(0), 0
    for _ in range(200):
        value = formula(rng, 3)
        given, gold = sympy.latex(value), sympy.latex(sympy.expand(value))
        assert not clearly_differ(given, gold), (given, gold)
        told_apart += clearly_differ(given, sympy.latex(2 * value + 1))
    assert told_apart > 100


def test_it_refuses_nothing_that_the_verifier_accepts():
    rng, refused = random.Random(0), 0
    while refused < 150:
        given, gold = ("".join(rng.choices(PIECES, k=rng.randint(1, most))) for most in (6, 2))
        if clearly_differ(given, gold):
            refused += 1
            assert not symbolically_equal(given, gold), (given, gold)
