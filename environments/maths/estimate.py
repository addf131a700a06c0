"""Tells most wrong formulas from the right one in microseconds, where math-verify takes ten milliseconds.

It reads only notation that has one meaning, and never says that two answers are equal.
"""

import math
import re

_TOKEN = re.compile(r"[0-9]+(?:\.[0-9]+)?|\\[a-z]+|\S")
_DECORATION = re.compile(r"\\(?:left|right)\b|(?<=\\)[dt](?=frac)")
# math-verify takes many other letters for units or constants.
_VALUES = {"x": 1.2345, "y": 0.7319, "z": 2.1067, "\\pi": math.pi}
_LARGEST = 1e9  # Beyond it, rounding errors could pass for a difference.


def clearly_differ(given: str, gold: str) -> bool:
    ours, theirs = _estimate(given), _estimate(gold)
    return bool(ours and theirs) and not (_all_among(ours, theirs) and _all_among(theirs, ours))


def _all_among(some: list[float], others: list[float]) -> bool:
    return all(any(math.isclose(a, b, rel_tol=1e-5, abs_tol=1e-5) for b in others) for a in some)


def _estimate(text: str) -> list[float]:
    """The value at one point, or those of an interval's or a tuple's parts. Empty where it cannot be read."""
    text = _DECORATION.sub("", text).strip()
    is_listed = "," in text and re.fullmatch(r"[(\[].*[)\]]", text) and not re.search(r", ?\d{3}", text)
    try:
        return [_Reader(part).enclosed("") for part in (text[1:-1].split(",") if is_listed else [text])]
    except (ValueError, ArithmeticError, RecursionError):
        return []


class _Reader:
    def __init__(self, text: str) -> None:
        self._unread = ["", *reversed(_TOKEN.findall(text))]

    def enclosed(self, closing: str) -> float:
        total = 0.0 if self._unread[-1] == "-" else self._product()
        while self._unread[-1] in ("+", "-"):
            total += (-1 if self._unread.pop() == "-" else 1) * self._product()
        self._expect(closing)
        return total

    def _product(self) -> float:
        value, has_letter = 1.0, False
        while True:
            has_letter = has_letter or self._unread[-1] in _VALUES
            value = _bounded(value * self._power())
            if self._unread[-1] in ("*", "\\cdot", "\\times"):
                self._unread.pop()
            # 2\frac{1}{2} may be a mixed number, and y(2) a function's value.
            elif self._unread[-1] not in (*_VALUES, "\\sqrt", *(() if has_letter else ("(",))):
                return value

    def _power(self) -> float:
        base = self._atom()
        if self._unread[-1] != "^":
            return base
        self._unread.pop()
        exponent = float(self._unread.pop()) if re.fullmatch("[0-9]", self._unread[-1]) else self._braced()
        return _bounded(math.pow(base, exponent))

    def _atom(self) -> float:
        match token := self._unread.pop():
            case "(":
                return self.enclosed(")")
            case "\\frac":
                return _bounded(self._braced() / self._braced())
            case "\\sqrt":
                return math.sqrt(self._braced())
        return _VALUES[token] if token in _VALUES else _bounded(float(token))

    def _braced(self) -> float:
        self._expect("{")
        return self.enclosed("}")

    def _expect(self, token: str) -> None:
        if self._unread.pop() != token:
            raise ValueError(f"{token!r} is missing")


def _bounded(value: float) -> float:
    if abs(value) > _LARGEST:
        raise OverflowError
    return value
