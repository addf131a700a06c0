"""Multiple choice: a row's options, and which of them its answer means."""

import re
from collections.abc import Iterable
from contextlib import suppress
from string import ascii_uppercase
from typing import Any, Literal

from ....agent.errors import UsageError
from ...episode import Episode
from ...formats.reading import Row, as_text, cell
from ...maths.extract import final_answer
from ...naming import named
from .prompts import as_structure
from .table import Table
from .verifiers import FormVerifier, plain

CHOICE_COLUMNS = ("choices.text", "choices", "options", "endings")
AnswerForm = Literal["letter", "text", "from0", "from1"]
_FORMS: tuple[AnswerForm, ...] = ("letter", "text", "from0", "from1")
_LETTER = re.compile(r"(?:(?:option|choice) )?[(\[]?([a-z])(?:[)\].:]+ ?(.*))?")
# "A" and "I" before a word are mostly English, and no option.
_LONE_LETTER = re.compile(r"(?<![\w'’-])(?<!not )(?![AI] (?!(?:is|or|and|because)\b)[a-z])([A-Z])(?![\w'’-])")
_OWN_LABEL = re.compile(r"\(?([A-Za-z])[.):]\s+")


def choice_columns(table: Table, given: str | None) -> list[str]:
    """One column of lists, or a column for each option."""
    if column := table.find(CHOICE_COLUMNS, given):
        is_listed = any(isinstance(as_structure(cell(row, column)), list | dict) for row in table.sample)
        return [column] if given or is_listed else []
    for start in ("", "option", "choice"):
        for ends in ("abcdefghij", "123456789"):
            found = [name for end in ends if (name := table.find([start + end]))]
            # Two columns named a and b are more often operands.
            if len(found) > (1 if start else 2):
                return found
    return []


def read_choices(row: Row, columns: list[str]) -> list[str]:
    options = [cell(row, column) for column in columns]
    if len(columns) == 1:
        options = as_structure(options[0])
        options = list(options.values()) if isinstance(options, dict) else options
    while isinstance(options, list) and options and options[-1] is None:
        options = options[:-1]
    if columns and not (isinstance(options, list) and 2 <= len(options) <= 26 and None not in options):
        raise ValueError(f'the choices must be 2 to 26 texts, such as ["yes", "no"], not {options!r:.60}.')
    texts = [as_text(option) for option in options]
    labels = [_OWN_LABEL.match(text) for text in texts]
    if all(label and label[1].upper() == ascii_uppercase[i] for i, label in enumerate(labels)):
        return [_OWN_LABEL.sub("", text, count=1) for text in texts]
    return texts


def show_choices(choices: list[str]) -> str:
    return "\n".join(f"{letter}. {text}" for letter, text in zip(ascii_uppercase, choices, strict=False))


class Choice(FormVerifier):
    says = "the reply must give the right option alone, by its letter or its text"
    instruction = "Answer with the letter of the right option."

    def __init__(self, form: AnswerForm) -> None:
        self._form = form

    def gold(self, answer: Any, choices: list[str]) -> str:
        if letter := _letter_in_form(as_text(answer), choices, self._form):
            return letter
        raise ValueError(
            f"the answer {answer!r:.60} is none of the choices, read as {self._form!r}. "
            "Correct it, or give --choice-answers."
        )

    def score(self, episode: Episode) -> bool:
        said, choices = final_answer(episode.reply) or episode.reply, episode.task.get("choices", [])
        letter = _letter_in_form(said, choices, "letter") or _letter_in_form(said, choices, "text")
        return letter == as_text(episode.task["answer"]).upper()

    def holds_answer(self, episode: Episode) -> bool:
        """It names the right option, by letter or text, and no other."""
        choices = episode.task.get("choices", [])
        letters = set(_LONE_LETTER.findall(episode.reply)) & set(ascii_uppercase[: len(choices) or 10])
        letters |= {ascii_uppercase[choices.index(text)] for text in named(episode.reply, choices)}
        return letters == {as_text(episode.task["answer"]).upper()}


def answer_form(table: Table, answers: Iterable[Any], columns: list[str]) -> AnswerForm:
    """The form that fits most rows. It is the column's, because 2 may be an option's text or its place."""
    fits = dict.fromkeys(_FORMS, 0)
    for row, answer in zip(table.sample, answers, strict=True):
        with suppress(ValueError):
            choices = read_choices(row, columns)
            for form in _FORMS:
                fits[form] += bool(_letter_in_form(as_text(answer), choices, form))
    best = max(_FORMS, key=fits.__getitem__)
    if best == "from0" and fits["from0"] == fits["from1"]:
        raise UsageError(
            f"The answers in {table.path} may count the options from 0 or from 1. "
            "Give --choice-answers from0 or --choice-answers from1."
        )
    return best


def _letter_in_form(text: str, choices: list[str], form: AnswerForm) -> str | None:
    text, options = plain(re.sub(r"\\text\{(.*)\}", r"\1", text).replace("**", "")), [*map(plain, choices)]
    if form == "text":
        index = options.index(text) if text in options else -1
    elif form != "letter":
        index = int(float(text)) - (form == "from1") if re.fullmatch(r"\d\d?(?:\.0)?", text) else -1
    elif found := _LETTER.fullmatch(text):
        index, rest = ord(found[1]) - ord("a"), plain(found[2] or "")
        # "B. Paris" is an answer. "A. Rome B. Paris" and "B. Rome" are not.
        names_another = re.search(r"(?<!\S)\(?[a-j][.)](?!\S)|\bor\b", f"{found[2]} ")
        if rest and (options[index : index + 1] != [rest] if options else names_another):
            return None
    else:
        return None
    return ascii_uppercase[index] if 0 <= index < (len(options) or 26) else None
