"""Makes a task of each row, and chooses the verifier that suits a data set's answers."""

import re
from contextlib import suppress
from dataclasses import dataclass
from statistics import median
from typing import Any, Literal

from ...episode import Message
from ...formats.reading import Row, as_text, cell, column_key
from ...task_list import Task
from .choices import read_choices, show_choices
from .maths import looks_mathematical, marked_answer
from .prompts import Prompt, Prompts, as_messages, as_structure
from .table import Table
from .verifiers import Verifier, words

_ALTERNATIVES = ("answers.text", "answers", "golden_answers")
SOLUTION_COLUMNS = ("solution", "completion", "response", "output", "assistant", "chosen")
ANSWER_COLUMNS = (
    "answer", "final_answer", "correct_answer", "expected_answer", "answer_key", "ground_truth",
    "reward_model.ground_truth", "gold", "gold_answer", "target", "label", "expected", "expected_output",
    "reference", "result", *_ALTERNATIVES,
)  # fmt: skip
LONG_ANSWER_WORDS = 8

VerifierName = Literal["math", "maths", "exact", "choice", "regex", "json", "overlap", "judge"]


@dataclass(frozen=True)
class Columns:
    prompts: Prompts
    answer: str | None
    solution: str | None
    choices: list[str]

    def answer_and_solution(self, row: Row, replies: list[Message]) -> tuple[Any, str | list[Message] | None]:
        """Without an answer column, the last reply is the answer."""
        solution = cell(row, self.solution)
        replies = replies or as_messages(solution) or []
        if replies:
            solution = replies[-1]["content"].strip() or None
        answer = cell(row, self.answer) if self.answer else solution
        return answer, replies if len(replies) > 1 else None if solution is None else as_text(solution)

    def sampled(self, table: Table) -> list[tuple[Prompt, Any, str | list[Message] | None]]:
        """Prompt, answer and solution of each sampled row. A bad row is reported later, with its line."""
        found: list[tuple[Prompt, Any, str | list[Message] | None]] = []
        for row in table.sample:
            found.append(("", None, None))
            with suppress(ValueError):
                prompt, replies = self.prompts.read(row)
                found[-1] = (prompt, *self.answer_and_solution(row, replies))
        return found

    def task(self, row: Row, verifier: Verifier, instruction: str) -> Task:
        choices = read_choices(row, self.choices)
        prompt, replies = self.prompts.read(
            row, "\n\n".join(filter(None, [show_choices(choices), instruction]))
        )
        answer, solution = self.answer_and_solution(row, replies)
        task: Task = {"prompt": prompt, "choices": choices} if choices else {"prompt": prompt}
        if answer is not None:
            task["answer"] = verifier.gold(answer, choices)
            is_worked = isinstance(answer, str) and marked_answer(answer)
            solution = solution or (answer if is_worked else verifier.solution(task["answer"]))
        elif verifier.needs_answer:
            raise ValueError(
                f"the answer, {self.answer or self.solution or 'a last message by the assistant'!r}, "
                "is empty. Fill it in, or give --skip-bad-rows."
            )
        return task | {"solution": solution} if solution else task


def suitable_verifier(columns: Columns, prompts: list[Prompt], answers: list[Any]) -> VerifierName:
    texts = [as_text(answer) for answer in answers]

    def mostly(truths: list[bool]) -> bool:
        return sum(truths) >= 0.8 * len(truths)

    lists_options = [
        bool(re.search(r"\bA[.):].*\bB[.):]", str(p).replace("\\n", " "), re.S)) for p in prompts
    ]
    if columns.choices or (
        mostly(lists_options) and mostly([len(text) == 1 and text.isalpha() for text in texts])
    ):
        return "choice"
    if column_key(columns.answer or "") in map(column_key, _ALTERNATIVES) and isinstance(answers[0], list):
        return "exact"
    if all(isinstance(as_structure(answer), list | dict) for answer in answers):
        return "json"
    # 007 is a code, and not equal to 7.
    if mostly([*map(looks_mathematical, answers)]) and not any(re.match(r"0\d", text) for text in texts):
        return "math"
    return "overlap" if median(len(words(text)) for text in texts) > LONG_ANSWER_WORDS else "exact"
