"""Excel workbooks. Every cell becomes text."""

import datetime
import re
import warnings
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from ...agent.errors import UsageError
from .grid import HEADER_WITHIN, Grid, find_header, grid_rows
from .reading import Reading, Rows


def read_workbook(path: Path, reading: Reading) -> Rows:
    try:
        # Its warnings are about styles and other parts that hold no cell.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(path, read_only=True, data_only=True)
        with closing(book):
            sheet, above = _choose_sheet(path, book.worksheets, reading)
            grid = islice(_grid(sheet), above, None)
            yield from grid_rows(path, grid, "Give the column a name, or clear it.", pads=True)
    except (UsageError, OSError):
        raise
    except Exception as error:  # A damaged workbook raises whatever its zip or XML reader does.
        raise UsageError(f"{path} is not a readable workbook ({error}). Save it again as .xlsx.") from None


def _choose_sheet(path: Path, sheets: list[Any], reading: Reading) -> tuple[Any, int]:
    """The sheet with the likeliest header, and the number of rows above that."""
    titles = ", ".join(sheet.title for sheet in sheets)
    if reading.sheet is None:
        sheets = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    elif not (sheets := [sheet for sheet in sheets if sheet.title.casefold() == reading.sheet.casefold()]):
        raise UsageError(f"{path} has no sheet {reading.sheet!r}. Its sheets: {titles}.")
    found = {
        sheet: find_header((cells for _, cells in islice(_grid(sheet), HEADER_WITHIN)), reading.columns)
        for sheet in sheets
    }
    best = max(found, key=lambda sheet: found[sheet][0])
    known = found[best][0][0]
    if known and sum(likeness[0] == known for likeness, _ in found.values()) > 1:
        raise UsageError(f"{path} has tasks on several sheets. Choose one with --sheet, from {titles}.")
    return best, found[best][1]


def _grid(sheet: Any) -> Grid:
    sheet.reset_dimensions()  # Some programs write a wrong size, and rows past it would be lost.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield f"sheet {sheet.title!r}, row {number}", [_text(cell) for cell in cells]


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int | float):
        if cell.number_format.endswith("%"):
            return f"{value * 100:.15g}%"
        # A format of zeros is how a sheet shows 007. Excel itself keeps 15 digits.
        width = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
        return (str(value) if isinstance(value, int) else f"{value:.15g}").zfill(width)
    return str(value).replace("_x000D_", "").replace("\r\n", "\n")
