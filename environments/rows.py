"""Reads JSON Lines files."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..agent.errors import UsageError

# JSON reads the \f of \frac as a form feed, and likewise \b, \t and \r. The last two are common in
# honest text too, so they count only in front of the rest of a LaTeX command.
_LOST_BACKSLASH = re.compile(
    r"[\b\f][a-z]{2,}|\t(?:imes\b|heta\b|(?:ext|extbf|frac)\{|riangle\b)|\r(?:ight[)\]|\\]|ightarrow\b)"
)
_ESCAPES = {"\b": "b", "\f": "f", "\t": "t", "\r": "r"}


def read_rows(path: str | Path) -> Iterator[dict[str, Any]]:
    """Yield the JSON object on each line of a UTF-8 file. Blank lines are skipped."""
    try:
        # As bytes, a line ends only at a newline, and a bad byte has a line number.
        with Path(path).expanduser().open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    if text := line.decode("utf-8-sig").strip():
                        yield _parse(text)
                except UnicodeDecodeError:
                    raise UsageError(f"{path}, line {number}: not UTF-8. Save the file as UTF-8.") from None
                except (ValueError, RecursionError) as error:
                    raise UsageError(f"{path}, line {number}: {error}") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Give the path of a JSONL file.") from None


def _parse(line: str) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except json.JSONDecodeError as error:
        fix = (
            "Write each backslash twice." if "escape" in error.msg else "Write one JSON object on each line."
        )
        raise ValueError(f"not valid JSON at column {error.colno} ({error.msg}). {fix}") from None
    if not isinstance(row, dict):
        raise ValueError(f"{line:.40} is not an object. Write one JSON object, {{...}}, on each line.")
    if "\\" in line:
        _check_escapes(row)
    return row


def _check_escapes(value: Any) -> None:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_escapes(item)
    elif isinstance(value, str) and (lost := _LOST_BACKSLASH.search(value)):
        command = f"\\{_ESCAPES[lost[0][0]]}{lost[0][1:].strip()}"
        raise ValueError(f"JSON reads the start of {command} as a control character. Write \\{command}.")
