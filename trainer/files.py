"""JSON files that one process writes while others read."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def state_folder() -> Path:
    """For what belongs to the user and not to one working folder."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "rl-cli"


def read_json(path: Path) -> Json | None:
    try:
        value: Json = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    return value


def write_json(path: Path, value: Json) -> None:
    """Replaces the file atomically: a reader sees the old content or the new."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_text(json.dumps(value, indent=1, allow_nan=False) + "\n")
    draft.replace(path)


def append_lines(path: Path, rows: Iterable[Json]) -> None:
    with path.open("a") as file:
        file.write("".join(json.dumps(row, allow_nan=False, default=str) + "\n" for row in rows))


def read_lines(path: Path, last: int | None = None) -> list[Json]:
    """The whole lines of a JSONL file, or the `last` of them without reading the rest."""
    if not path.exists():
        return []
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        span = size if last is None else 1024 * last
        while True:
            start = file.seek(max(0, size - span))
            # The final piece is empty or still being written; the first may begin mid-line.
            lines = file.read(size - start).split(b"\n")[bool(start) : -1]
            if last is None or start == 0 or len(lines) >= last:
                return [json.loads(line) for line in (lines if last is None else lines[-last:])]
            span *= 4
