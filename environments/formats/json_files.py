"""JSON Lines and JSON, a row at a time."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ...agent.errors import UsageError
from .reading import MAX_ROW_CHARACTERS, Reading, Row, Rows, check_decoded, lines, open_text

_CHUNK = 1 << 20
_BETWEEN_ROWS = re.compile(r"[\s,\ufeff]*")
# JSON reads the \f of \frac as a form feed, and likewise \b, \t and \r. The last two are common in
# honest text too, so they count only in front of the rest of a LaTeX command.
_LOST_BACKSLASH = re.compile(
    r"[\b\f][a-z]{2,}|\t(?:imes\b|heta\b|(?:ext|extbf|frac)\{|riangle\b)|\r(?:ight[)\]|\\]|ightarrow\b)"
)
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_ESCAPES = {"\b": "b", "\f": "f", "\t": "t", "\r": "r"}


class _Written(float):
    """A number whose text stays as the file has it: 1.10 is not shown as 1.1."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


def _object(pairs: list[tuple[str, Any]]) -> Row:
    row = dict(pairs)
    if len(row) < len(pairs) and (key := next((key for key, value in pairs if row[key] != value), None)):
        raise ValueError(f"the key {key!r} stands twice with different values. Keep one.")
    return row


# pandas and Python write NaN for a missing value.
_DECODER = json.JSONDecoder(parse_float=_Written, parse_constant=lambda _: None, object_pairs_hook=_object)


def read_json_lines(path: Path, reading: Reading) -> Rows:
    first = next((text for line in lines(path, reading.encoding) if (text := line.strip())), "")
    if first == "{" or first.startswith("["):
        yield from read_json(path, reading)
        return
    for number, line in enumerate(lines(path, reading.encoding), 1):
        if text := line.strip().removesuffix(","):
            try:
                row = _row(_DECODER.decode(text), "\\" in text)
            except (ValueError, RecursionError) as error:
                raise UsageError(f"{path}, line {number}: {_explain(error)}") from None
            yield f"line {number}", row


def read_json(path: Path, reading: Reading) -> Rows:
    """An array of rows, rows one after another, or one object that holds the rows or the columns."""
    values = _values(path, reading.encoding)
    head = list(islice(values, 2))
    if len(head) == 1 and (inner := _unwrapped(head[0][1], path)):
        yield from ((f"row {number}", row) for number, row in enumerate(inner, 1))
    else:
        yield from ((f"line {line}", row) for line, row in chain(head, values))


def _unwrapped(whole: Row, path: Path) -> list[Row] | None:
    tables = {
        key: value
        for key, value in whole.items()
        if isinstance(value, list) and value and all(_is_row(item) for item in value)
    }
    if len(tables) > 1:
        raise UsageError(f"{path} holds several lists of rows: {', '.join(tables)}. Save each as a file.")
    if tables:
        return next(iter(tables.values()))
    columns = [list(v.values()) if isinstance(v, dict) and "0" in v else v for v in whole.values()]
    is_table = all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns)
    if len(columns) > 1 and is_table:
        return [dict(zip(whole, cells, strict=True)) for cells in zip(*columns, strict=True)]
    return None


def _is_row(value: Any) -> bool:
    return isinstance(value, dict) and not ({"role", "content"} <= value.keys() or "from" in value)


def _values(path: Path, encoding: str) -> Iterator[tuple[int, Row]]:
    """Each object at the top or in a top-level array, with its line. Only one is held at a time."""
    text, at, line, in_array = "", 0, 1, False
    with open_text(path, encoding) as file:

        def read_on() -> bool:
            nonlocal text, at
            more = file.read(max(_CHUNK, len(text) - at))
            text, at = text[at:] + more, 0
            check_decoded(text, path, line, encoding)
            return bool(more)

        while at < len(text) or read_on():
            gap = _BETWEEN_ROWS.match(text, at)
            end = gap.end() if gap else at
            if end == at and text[at] == "[]"[in_array]:
                end, in_array = at + 1, not in_array
            elif end == at:
                try:
                    value, end = _DECODER.raw_decode(text, at)
                    row = _row(value, text.find("\\", at, end) >= 0)
                except json.JSONDecodeError as error:
                    place = f"{path}, line {line + text.count(chr(10), at, error.pos)}"
                    if len(text) - at > MAX_ROW_CHARACTERS:
                        raise UsageError(
                            f"{place}: not valid JSON, or an object of over {MAX_ROW_CHARACTERS:,} "
                            "characters. Save a large data set as JSON Lines, or as one array."
                        ) from None
                    if read_on():
                        continue
                    raise UsageError(f"{place}: {_explain(error)}") from None
                except (ValueError, RecursionError) as error:
                    raise UsageError(f"{path}, line {line}: {_explain(error)}") from None
                yield line, row
            line, at = line + text.count("\n", at, end), end
    if in_array:
        raise UsageError(f"{path}, line {line}: the array has no closing ], so the file may be cut short.")


def _explain(error: Exception) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    fix = "Write one JSON object on each line, with double quotes and no comments."
    if "escape" in error.msg:
        fix = "Write each backslash twice."
    return f"not valid JSON at column {error.colno} ({error.msg}). {fix}"


def _row(value: Any, has_escapes: bool) -> Row:
    if not isinstance(value, dict):
        raise ValueError(f"{value!r:.40} is not an object. Write one JSON object, {{...}}, for each row.")
    if has_escapes:
        _check_escapes(value)
    return value


def _check_escapes(value: Any) -> None:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_escapes(item)
    elif isinstance(value, str):
        if lost := _LOST_BACKSLASH.search(value):
            command = f"\\{_ESCAPES[lost[0][0]]}{lost[0][1:].strip()}"
            raise ValueError(f"JSON reads the start of {command} as a control character. Write \\{command}.")
        if half := _HALF_CHARACTER.search(value):
            raise ValueError(f"{half[0]!a} is half a character, often of an emoji that was cut. Remove it.")
