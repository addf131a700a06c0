"""The rows of a data set's files, by split, and their columns under any spelling."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from ....agent.errors import UsageError
from ...environment import BAD_ROW
from ...formats.reading import Reading, Row, cell, column_key
from ...rows import placed_rows
from ...task_list import Task

MAX_ROWS = 1_000_000
SAMPLE_ROWS = 1000


class Table:
    def __init__(self, files: dict[str, list[Path]], reading: Reading, max_rows: int | None = None) -> None:
        self.files = files
        self.path = files["train"][0]
        self.reading = reading
        self._max_rows = max_rows

    @cached_property
    def sample(self) -> list[Row]:
        """The first rows, from which columns and defaults are chosen."""
        rows = [row for _, _, row in islice(self._rows("train"), SAMPLE_ROWS)]
        if not rows:
            raise UsageError(f"{self.path} has no rows. It needs one for each task.")
        return rows

    @cached_property
    def columns(self) -> list[str]:
        return list({column_key(name): name for row in reversed(self.sample) for name in row}.values())

    def find(self, usual: Iterable[str], given: str | None = None) -> str | None:
        """The column that the user named, or else the first of the usual names that holds anything."""
        spelled = {column_key(name): name for name in self.columns}
        for name in [given] if given else usual:
            is_there = column_key(name) in spelled or "." in name
            if is_there and any(cell(row, name) is not None for row in self.sample):
                return spelled.get(column_key(name), name)
        if given:
            raise UsageError(f"{self.path} has no column {given!r}, or it is empty. {self.list_columns()}")
        return None

    def list_columns(self) -> str:
        names = [repr(name) if self.find([name]) else f"{name!r} (empty)" for name in self.columns]
        return f"Its columns: {', '.join(names):.400}."

    def tasks(self, split: str, to_task: Callable[[Row], Task], skips_bad: bool = False) -> Iterator[Task]:
        """`to_task` raises a ValueError for a row that it cannot use."""
        good = bad = 0
        for path, place, row in self._rows_of(split):
            try:
                task = to_task(row)
            except ValueError as error:
                if not skips_bad:
                    raise UsageError(f"{path}, {place}: {error}") from None
                task, bad, problem = BAD_ROW, bad + 1, f"{path}, {place}: {error}"
            else:
                good += 1
            yield task
        if bad and not good:
            raise UsageError(f"No {split} row can be used. {problem}")

    @cached_property
    def split_column(self) -> str | None:
        """A column that marks some rows as test."""
        return None if self.files["test"] else self.find(["split"])

    def _rows_of(self, split: str) -> Iterator[tuple[Path, str, Row]]:
        if not (column := self.split_column):
            return self._rows(split)
        marked = self._rows("train")
        return (
            found for found in marked if (str(cell(found[2], column)).lower() == "test") == (split == "test")
        )

    def _rows(self, split: str) -> Iterator[tuple[Path, str, Row]]:
        rows = ((path, *row) for path in self.files[split] for row in placed_rows(path, self.reading))
        for number, found in enumerate(islice(rows, self._max_rows), 1):
            if number > MAX_ROWS:
                raise UsageError(f"{found[0]} takes the rows past {MAX_ROWS:,}. Use fewer, as by --max-rows.")
            yield found
