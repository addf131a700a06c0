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
                rows = json.loads(json.dumps(batch.to_pylist(), default=str), parse_constant=lambda _: None)
                for row in rows:
                    number += 1
                    yield f"row {number}", row
    except pyarrow.ArrowException as error:
        raise UsageError(f"{path} is not a readable Parquet file ({error}). Export it again.") from None
