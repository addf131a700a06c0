"""Parquet, with the types that the file declares."""

import json
from pathlib import Path

import pyarrow
import pyarrow.parquet

from ...agent.errors import UsageError
from .reading import Reading, Rows


def read_parquet(path: Path, reading: Reading) -> Rows:
    try:
        with path.open("rb") as file:
            batches = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20).iter_batches(batch_size=1024)
            number = 0
            for batch in batches:
                # Through JSON, which makes text of dates and decimals, and None of NaN.
                rows = json.loads(
                    json.dumps(_widened(batch).to_pylist(), default=str), parse_constant=lambda _: None
                )
                for row in rows:
                    number += 1
                    yield f"row {number}", row
    except pyarrow.ArrowException as error:
        raise UsageError(f"{path} is not a readable Parquet file ({error}). Export it again.") from None


def _widened(batch: pyarrow.RecordBatch) -> pyarrow.RecordBatch:
    """Through text, or a 32-bit 0.1 would become 0.10000000149011612, an answer that no reply gives."""
    columns = [
        column.cast("string").cast("float64") if column.type == pyarrow.float32() else column
        for column in batch.columns
    ]
    return pyarrow.record_batch(columns, names=batch.schema.names)
