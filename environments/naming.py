"""Finds an answer within free text, without paying for many guesses."""

import re
from collections.abc import Collection, Iterable

from .maths.extract import last_number
from .maths.plain import read_number
from .maths.verifier import last_number_is
from .thinking import without_thinking

# Thai, Japanese and Chinese put no space between words, so their letters never extend one.
_LETTER = r"[^\W_\u0e00-\u0e7f\u3040-\u9fff]"
_START, _END = rf"(?<!{_LETTER})(?<!\d[.,])", rf"(?!{_LETTER}|[+#]|[.,]\d)"
_DENIAL = r"(?:\bnot|n't|\bnever) (?:an? |the )?"
_SENTENCE_END = re.compile(r"[.!?](?:\s+|$)|[。\n]")
_HEDGE = re.compile(rf"\bor\b|{_DENIAL}|[,;/].*[,;/]")


def singles_out(reply: str, answer: str, among: Collection[str] = ()) -> bool:
    """Whether the reply gives `answer`, in any letter case and any wording around it.

    Where `among` lists all possible answers, it must name this one and no other. Otherwise a number must be
    its last, and words must open or close its first or last sentence, which is neither a list nor a denial.
    """
    if among:
        return named(reply, [answer, *among]) == {answer}
    if re.fullmatch(r"0\d+", answer):  # a code, and not equal to the number without its zeros
        return last_number(reply) == answer
    if re.fullmatch(r"-?\d[\d,]*(?:\.\d+)?", answer) and read_number(answer):
        return last_number_is(reply, answer)
    # The answer's own commas and full stops are no part of the sentence around it.
    marked = re.sub(f"{_START}{re.escape(_folded(answer))}{_END}", "\0", _folded(without_thinking(reply)))
    sentences = [text for part in _SENTENCE_END.split(marked) if (text := part.strip(" \"'“”`*_$(){}[]-"))]
    return bool(answer.strip()) and any(
        "\0" in (sentence[0], sentence[-1]) and not _HEDGE.search(sentence)
        for sentence in sentences[:1] + sentences[-1:]
    )


def named(reply: str, candidates: Iterable[str]) -> set[str]:
    """The candidates that the reply names and does not deny. "New York City" does not name "York"."""
    spelled = {_folded(candidate): candidate for candidate in reversed([*candidates]) if candidate.strip()}
    longest_first = "|".join(map(re.escape, sorted(spelled, key=lambda text: (-len(text), text))))
    found = re.findall(f"({_DENIAL})??{_START}({longest_first}){_END}", _folded(without_thinking(reply)))
    return {spelled[text] for denial, text in found if text and not denial}


def _folded(text: str) -> str:
    return re.sub(r"[^\S\n]+", " ", text.replace("’", "'").replace("\0", "")).strip(" .").casefold()
