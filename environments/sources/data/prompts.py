"""A row's prompt, and the replies that follow it where the row is a chat."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from ....agent.errors import UsageError
from ...episode import Message, prompt_problem
from ...formats.reading import Row, as_text, cell
from .table import Table

CHAT_COLUMNS = ("messages", "conversations", "conversation", "chat")
PROMPT_COLUMNS = (
    "prompt", *CHAT_COLUMNS, "question", "problem", "instruction", "query", "input", "task", "text",
    "sentence", "q", "prompts", "questions", "inputs", "user",
)  # fmt: skip
CONTEXT_COLUMNS = ("context", "passage")
SYSTEM_COLUMNS = ("system", "system_prompt")
_ROLES = {
    "human": "user",
    "gpt": "assistant",
    "model": "assistant",
    "bot": "assistant",
    "developer": "system",
}
_FIELD = re.compile(r"\{([^{}\n]+)\}")

Prompt = str | list[Message]


def template_fields(template: str | None) -> list[str]:
    return _FIELD.findall(template or "")


class Prompts:
    def __init__(self, table: Table, column: str | None, template: str | None, system: str | None) -> None:
        self._system, self._system_column = system, None if system else table.find(SYSTEM_COLUMNS)
        # A shell passes \n on as two characters.
        self._template = template and re.sub(r"\\n(?![a-z])", "\n", template)
        if template:
            # Other braces are the prompt's own, as in \boxed{42}.
            self.columns = [name for name in template_fields(template) if table.find([name])]
            if column or not self.columns:
                raise UsageError(
                    "--prompt-template must name a column in braces, and takes the place of "
                    f"--prompt-column. {table.list_columns()}"
                )
            for name in re.findall(r"(?<![\w}^])\{(\w+)\}", template):
                table.find([], name)
        else:
            self._main = table.find(PROMPT_COLUMNS, column)
            if self._main is None:
                raise UsageError(
                    f"{table.path} has no column that is known as a prompt, such as 'prompt' or 'question'. "
                    f"{table.list_columns()} Name one with --prompt-column, or add a header row."
                )
            before = None if column else table.find(CONTEXT_COLUMNS)
            after = table.find(["input"]) if not column and self._main.lower() == "instruction" else None
            self.columns = [name for name in (before, self._main, after) if name]
        self.used = [*self.columns, *filter(None, [self._system_column])]

    def read(self, row: Row, suffix: str = "") -> tuple[Prompt, list[Message]]:
        """A chat that ends with the assistant's message is cut before its first one.

        `suffix` ends the last thing that the user says.
        """
        system = self._system or cell(row, self._system_column)
        start = [{"role": "system", "content": as_text(system)}] if system else []
        if self._template:
            text = _FIELD.sub(lambda field: self._field(row, field), self._template)
        elif (value := cell(row, self._main)) is None:
            raise ValueError(f"the prompt, {self._main!r}, is empty. Fill it in, or delete the row.")
        elif messages := as_messages(value):
            has_system = messages[0]["role"] == "system"
            if suffix and (asked := [message for message in messages if message["role"] == "user"]):
                asked[-1]["content"] += f"\n\n{suffix}"
            return split_chat(messages if has_system and not self._system else start + messages[has_system:])
        else:
            text = "\n\n".join(
                as_text(part) for name in self.columns if (part := cell(row, name)) is not None
            )
        text = f"{text}\n\n{suffix}" if suffix else text
        return [*start, {"role": "user", "content": text}] if start else text, []

    def _field(self, row: Row, field: re.Match[str]) -> str:
        if field[1] not in self.columns:
            return field[0]
        return "" if (value := cell(row, field[1])) is None else as_text(value)


def as_structure(value: Any) -> Any:
    """A list or an object, also where a cell holds it as JSON or as pandas writes it."""
    if isinstance(value, str) and value[:1] in "[{":
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                return json.loads(json.dumps(parse(value), allow_nan=False))
    return value


def as_messages(value: Any) -> list[Message] | None:
    """None for anything that is not meant as a chat."""
    value = as_structure(value)
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return None
    return [_message(item) for item in value] if cell(value[0], "role") or "from" in value[0] else None


def split_chat(messages: list[Message]) -> tuple[list[Message], list[Message]]:
    roles = [message["role"] for message in messages]
    cut = roles.index("assistant") if roles[-1] == "assistant" else len(roles)
    if problem := prompt_problem(messages[:cut]) or prompt_problem(
        [*messages, {"role": "user", "content": ""}]
    ):
        raise ValueError(f"the chat's prompt {problem}.")
    if not any(message["content"].strip() for message in messages[:cut]):
        raise ValueError("the chat's prompt is empty. Fill it in, or delete the row.")
    return messages[:cut], messages[cut:]


def _message(item: Any) -> Message:
    if not isinstance(item, dict):
        raise ValueError(f'each message must be {{"role": ..., "content": ...}}, not {item!r:.40}.')
    role = str(cell(item, "role") or cell(item, "from")).lower()
    content = next((found for key in ("content", "value") if (found := cell(item, key)) is not None), "")
    if isinstance(content, list):
        if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
            raise ValueError("a message holds an image or another part that is not text. Only text is read.")
        content = "".join(part["text"] for part in content)
    extras = {key: item[key] for key in ("tool_calls", "name") if item.get(key)}
    return {"role": _ROLES.get(role, role), "content": as_text(content), **extras}
