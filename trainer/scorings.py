"""Counts how often each test set has been scored in this folder. Every look makes it a weaker test."""

import time

from .files import append_lines, read_lines
from .runs import runs_folder

LEDGER = ".test-scorings.jsonl"


def note_scoring(test_hash: str, model: str) -> None:
    runs_folder().mkdir(exist_ok=True)
    append_lines(runs_folder() / LEDGER, [{"test": test_hash, "model": model, "at": time.time()}])


def times_scored(test_hash: str | None) -> int:
    """A run's baseline and trained model count as one. At least 1, for results older than the ledger."""
    return max(1, sum(line["test"] == test_hash for line in read_lines(runs_folder() / LEDGER)))
