import random
from fractions import Fraction

import pytest

from rl_cli.environments import work_out


def tree(rng, depth):
    """Text in mixed notations, its value, its numbers, and whether it binds as tightly as a product."""
    if depth == 0 or rng.random() < 0.2:
        number = rng.choice([str(rng.randint(1, 99)), f"{rng.randint(1, 9)}.{rng.randint(0, 99)}"])
        return number, Fraction(number), [Fraction(number)], True
    (left, a, first, tight), (right, b, second, _) = tree(rng, depth - 1), tree(rng, depth - 1)
    sign = rng.choice("+-*/" if b else "+-*")
    value = a + b if sign == "+" else a - b if sign == "-" else a * b if sign == "*" else a / b
    if sign == "/" and rng.random() < 0.5:
        return rf"\frac{{{left}}}{{{right}}}", value, first + second, True
    brackets = rng.choice(["({})", "[{}]", r"\left({}\right)"])
    left = left if tight or sign in "+-" else brackets.format(left)
    right = right if len(second) == 1 else brackets.format(right)
    spellings = {
        "+": ["+"],
        "-": ["-", "−"],
        "*": ["*", "×", r"\times ", r"\cdot "],
        "/": ["/", "÷", r"\div "],
    }
    return f"{left} {rng.choice(spellings[sign])}{right}", value, first + second, sign in "*/"


def test_any_expression_has_its_exact_value_and_numbers():
    rng = random.Random(0)
    for _ in range(1000):
        text, value, numbers, _ = tree(rng, 3)
        calculation = work_out(text)
        assert (calculation.value, calculation.numbers) == (value, numbers), text


def test_noise_has_pythons_value_or_is_refused():
    rng, accepted = random.Random(1), 0
    pieces = [*"1279+-*/()", "12", " ", "e", "_", "^", "\\frac", "٣"]
    for _ in range(20_000):
        text = "".join(rng.choices(pieces, k=rng.randint(0, 7)))
        try:
            value = work_out(text).value
        except ValueError:
            continue
        accepted += 1
        assert value == pytest.approx(eval(text)), text
    assert accepted > 1000


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("1 / (2 - 2)", "zero"),
        ("2 ** 3", r"unexpected '\*'"),
        ("4 9", "unexpected '9'"),
        ("(1 + 2]", "unexpected ']'"),
        ("", "unexpected end"),
        ("(" * 200 + "1" + ")" * 200, "nested"),
        ("1+" * 9999, "longer"),
    ],
    ids=lambda text: text[:12],
)
def test_a_refusal_gives_its_reason(text, reason):
    with pytest.raises(ValueError, match=reason):
        work_out(text)
