"""CSV and TSV. Every cell is text."""

import csv
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from ...agent.errors import UsageError
from .grid import HEADER_WITHIN, Grid, find_header, grid_rows
from .reading import Reading, Rows, lines

MAX_CELL_CHARACTERS = 4_000_000


def read_delimited(path: Path, reading: Reading) -> Rows:
    delimiter, above = find_layout(path, reading)
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    # Tab-separated files come with and without quoting, and in the latter a cell may start with a quote.
    is_quoted = delimiter != "\t" or _has_sound_quotes(path, reading, above)
    body = islice(lines(path, reading.encoding), above, None)
    fix = f"Put double quotes around a cell that holds {delimiter!r}."
    return grid_rows(path, _grid(path, body, delimiter, above, is_quoted), fix, pads=False)


def find_layout(path: Path, reading: Reading) -> tuple[str, int]:
    """The delimiter that gives the likeliest header, and the number of lines above that."""
    head = [line[:100_000] for line in islice(lines(path, reading.encoding), HEADER_WITHIN)]
    head = ["" if line.lower().startswith(("sep=", '"sep=')) else line for line in head]
    found = {
        delimiter: find_header(
            (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in head),
            reading.columns,
        )
        for delimiter in ("\t,;|" if ".tsv" in path.name.lower() else ",;\t|")
    }
    delimiter = max(found, key=lambda delimiter: found[delimiter][0])
    return delimiter, found[delimiter][1]


def _grid(path: Path, body: Iterable[str], delimiter: str, above: int, is_quoted: bool) -> Grid:
    reader = csv.reader(
        _trimmed(body),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    start = above + 1
    try:
        for cells in reader:
            yield f"line {start}", cells
            start = above + reader.line_num + 1
    except csv.Error as error:
        raise _BadQuotes(
            f"{path}, line {start}: a quoted cell is not closed properly ({error}). "
            'End it with a double quote, and write each quote inside it twice: "".'
        ) from None


def _trimmed(body: Iterable[str]) -> Iterator[str]:
    """A space after a row's last quote would count as text that follows a closed cell."""
    quotes = 0
    for line in body:
        quotes += line.count('"')
        yield line if quotes % 2 else line.rstrip(" \n") + "\n"


class _BadQuotes(UsageError):
    pass


def _has_sound_quotes(path: Path, reading: Reading, above: int) -> bool:
    try:
        for _ in _grid(path, islice(lines(path, reading.encoding), above, None), "\t", above, True):
            pass
    except _BadQuotes:
        return False
    return True
