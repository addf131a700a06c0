"""Turns an environment's tasks into train, validation and test sets that share nothing."""

import hashlib
import json
import pickle
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..agent.errors import Failure, UsageError
from .environment import BAD_ROW, Environment
from .episode import prompt_problem
from .importer import describe_error
from .options import Options
from .task_list import Task, TaskFile, TaskList

MAX_TASKS = 1_000_000
MAX_HELD_OUT = 1000

_canonical = json.JSONEncoder(sort_keys=True, allow_nan=False).encode
# All that stays in memory of a task. One without a prompt has its content's hash in both places.
_ENTRY = np.dtype([("content", "S16"), ("prompt", "S16"), ("number", "<u4")])


@dataclass(frozen=True)
class Splits:
    """Each list is in order of content hash, so its first N tasks are a fair sample."""

    train: TaskList
    validation: TaskList
    test: TaskList
    hashes: dict[str, str]
    dropped: dict[str, int]


def load_splits(environment: Environment, options: dict[str, Any]) -> Splits:
    arguments = Options(environment.name, environment.tasks).arguments(options)
    file, left_out = TaskFile(), Counter[str]()
    given = [_read(environment, split, arguments, file, left_out) for split in ("train", "test")]
    if environment.play:
        # A model sees only the prompt, unless `play` shows it more: tasks may then differ behind one prompt.
        shared = np.concatenate([_shared_prompts(entries) for entries in given])
        for entries in given:
            np.copyto(entries["prompt"], entries["content"], where=np.isin(entries["prompt"], shared))
    train, test = (entries[np.unique(entries["prompt"], return_index=True)[1]] for entries in given)
    kept = train[~np.isin(train["prompt"], test["prompt"], assume_unique=True)]
    if not len(kept):
        raise UsageError(
            f"Every train task of {environment.name} also stands in test, so none is left to train on. "
            "Give train and test different prompts."
        )
    dropped = {"duplicates": len(file) - len(train) - len(test), "in_test": len(train) - len(kept)}
    if not len(test):
        test, kept = _hold_out(kept)
    validation, kept = _hold_out(kept)
    parts = {"train": kept, "validation": validation, "test": test}
    return Splits(
        **{split: TaskList(file, entries["number"].copy()) for split, entries in parts.items()},
        hashes={split: hashlib.sha256(e["content"].tobytes()).hexdigest() for split, e in parts.items()},
        dropped=dropped | left_out,
    )


def _hold_out(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = min(MAX_HELD_OUT, max(1, round(len(entries) / 10)), len(entries) - 1)
    return entries[:count], entries[count:]


def _shared_prompts(entries: np.ndarray) -> np.ndarray:
    distinct = np.unique(entries["content"], return_index=True)[1]
    prompts, counts = np.unique(entries["prompt"][distinct], return_counts=True)
    return prompts[counts > 1]


def _read(
    environment: Environment, split: str, arguments: dict[str, Any], file: TaskFile, left_out: Counter[str]
) -> np.ndarray:
    call = f'{environment.path}: tasks("{split}")'
    entries = bytearray()
    with _seeded(split):
        for number, task in enumerate(_generate(environment, split, arguments), 1):
            if number > MAX_TASKS:
                raise UsageError(
                    f"{call} gave more than {MAX_TASKS:,} tasks. Make it stop: a few thousand will do."
                )
            if task is BAD_ROW:
                left_out["bad_rows"] += 1
                continue
            try:
                entries += _hashes(task, environment.play is None) + len(file).to_bytes(4, "little")
                file.add(task)
            except (ValueError, AttributeError, pickle.PicklingError) as error:
                raise UsageError(f"{call}, task {number}: {error}.") from None
    if not entries and not (split == "test" and environment.holds_out_test):
        raise UsageError(f"{call} gave no tasks. It must yield a dict for each task, for train and for test.")
    return np.frombuffer(entries, _ENTRY)


@contextmanager
def _seeded(split: str) -> Iterator[None]:
    # Every process must see the same tasks, also where the author forgot to seed `random`.
    state = random.getstate()
    random.seed(split)
    try:
        yield
    finally:
        random.setstate(state)


def _generate(environment: Environment, split: str, arguments: dict[str, Any]) -> Iterator[Any]:
    try:
        tasks: Iterable[Any] = environment.tasks(split, **arguments)
        if not isinstance(tasks, Iterable) or isinstance(tasks, dict | str):
            raise UsageError(
                f'{environment.path}: tasks("{split}") returned {tasks!r:.60}. '
                "It must yield a dict for each task, or return a list of them."
            )
        yield from tasks
    except Failure:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f'tasks("{split}") of {environment.name} failed. {describe_error(error)}') from error


def _hashes(task: Task, needs_prompt: bool) -> bytes:
    """Of the task's content, and of its prompt."""
    if not isinstance(task, dict):
        raise ValueError(f'each task must be a dict such as {{"prompt": ...}}, not {task!r:.60}')
    try:
        content_hash = _hash(task)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{error}. Use only text, finite numbers, bools, None, lists and dicts") from None
    prompt = task.get("prompt")
    if prompt is None:
        if needs_prompt:
            raise ValueError(f'it has no "prompt", only {", ".join(map(repr, task)) or "an empty dict"}')
        return content_hash * 2
    if problem := prompt_problem(prompt):
        raise ValueError(f"its prompt {problem}")
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if needs_prompt and not any(message["content"].strip() for message in messages):
        raise ValueError("its prompt is empty")
    return content_hash + _hash([(m["role"], m["content"].strip()) for m in messages])


def _hash(value: Any) -> bytes:
    return hashlib.sha256(_canonical(value).encode()).digest()[:16]
