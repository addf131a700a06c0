"""Reads the rows of a data file, in the format that its name says."""

import zlib
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from ..agent.errors import UsageError
from .formats.reading import Reading, Row, Rows

# Imported on first use, because two of them are slow to load.
_READERS = {
    ".jsonl": ("json_files", "read_json_lines"),
    ".ndjson": ("json_files", "read_json_lines"),
    ".json": ("json_files", "read_json"),
    ".csv": ("delimited", "read_delimited"),
    ".tsv": ("delimited", "read_delimited"),
    ".parquet": ("parquet", "read_parquet"),
    ".xlsx": ("workbook", "read_workbook"),
}
FORMATS = ", ".join(_READERS)


def data_format(name: str | Path) -> str | None:
    """A data file's suffix, such as ".csv" for rows.CSV.gz. None for any other file."""
    suffix = Path(str(name).lower().removesuffix(".gz")).suffix
    return suffix if suffix in _READERS else None


def read_rows(path: str | Path) -> Iterator[Row]:
    """Yield a dict for each row of a UTF-8 file. One with no known suffix is read as JSON Lines."""
    return (row for _, row in placed_rows(Path(path).expanduser(), Reading()))


def placed_rows(path: Path, reading: Reading) -> Rows:
    module, function = _READERS[data_format(path) or ".jsonl"]
    try:
        yield from getattr(import_module(f".formats.{module}", __package__), function)(path, reading)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {path}: {cause}. Give the path of a whole data file.") from None
    except UnicodeError as error:
        raise UsageError(f"{path} is not {reading.encoding.upper()} ({error}). Check --encoding.") from None
