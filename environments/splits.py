"""Turns an environment's tasks into train, validation and test sets that share nothing."""

import hashlib
import json
import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from ..agent.errors import Failure, UsageError
from .environment import Environment
from .episode import prompt_problem
from .importer import describe_error
from .options import Options

MAX_TASKS = 1_000_000
MAX_VALIDATION = 1000

Task = dict[str, Any]
_canonical = json.JSONEncoder(sort_keys=True, allow_nan=False).encode


@dataclass(frozen=True)
class Splits:
    """Each list is in order of content hash, so its first N tasks are a fair sample."""

    train: list[Task]
    validation: list[Task]
    test: list[Task]
    hashes: dict[str, str]
    dropped: dict[str, int]


class _Entry(NamedTuple):
    task: Task
    content_hash: bytes
    prompt_hash: bytes | None


def load_splits(environment: Environment, options: dict[str, Any]) -> Splits:
    arguments = Options(environment.name, environment.tasks).arguments(options)
    given_train, given_test = (_read(environment, split, arguments) for split in ("train", "test"))
    # A model sees only the prompt, unless `play` shows it more: tasks may then differ behind one prompt.
    shared = _shared_prompts(given_train) | _shared_prompts(given_test) if environment.play else set()
    train, test = _distinct(given_train, shared), _distinct(given_test, shared)

    kept = [train[key] for key in sorted(train) if key not in test]
    if not kept:
        raise UsageError(
            f"Every train task of {environment.name} also stands in test, so none is left to train on. "
            'Make tasks("train") and tasks("test") give different prompts.'
        )
    held_out = min(MAX_VALIDATION, max(1, round(len(kept) / 10)), len(kept) - 1)
    parts = {
        "train": kept[held_out:],
        "validation": kept[:held_out],
        "test": [test[key] for key in sorted(test)],
    }
    return Splits(
        **{split: [entry.task for entry in entries] for split, entries in parts.items()},
        hashes={
            split: hashlib.sha256(b"".join(entry.content_hash for entry in entries)).hexdigest()
            for split, entries in parts.items()
        },
        dropped={
            "duplicates": len(given_train) - len(train) + len(given_test) - len(test),
            "in_test": len(train) - len(kept),
        },
    )


def _shared_prompts(entries: list[_Entry]) -> set[bytes | None]:
    counts = Counter({entry.content_hash: entry.prompt_hash for entry in entries}.values())
    return {prompt for prompt, count in counts.items() if count > 1}


def _distinct(entries: list[_Entry], shared: set[bytes | None]) -> dict[bytes, _Entry]:
    distinct: dict[bytes, _Entry] = {}
    for entry in entries:
        prompt = None if entry.prompt_hash in shared else entry.prompt_hash
        distinct.setdefault(prompt or entry.content_hash, entry)
    return distinct


def _read(environment: Environment, split: str, arguments: dict[str, Any]) -> list[_Entry]:
    call = f'{environment.path}: tasks("{split}")'
    tasks = _generate(environment, split, arguments)
    if not tasks:
        raise UsageError(f"{call} gave no tasks. It must yield a dict for each task, for train and for test.")
    if len(tasks) > MAX_TASKS:
        raise UsageError(f"{call} gave more than {MAX_TASKS:,} tasks. Make it stop: a few thousand will do.")
    entries = []
    for number, task in enumerate(tasks, 1):
        try:
            entries.append(_entry(task, needs_prompt=environment.play is None))
        except ValueError as error:
            raise UsageError(f"{call}, task {number}: {error}.") from None
    return entries


def _generate(environment: Environment, split: str, arguments: dict[str, Any]) -> list[Any]:
    # Every process must see the same tasks, also where the author forgot to seed `random`.
    state = random.getstate()
    random.seed(split)
    try:
        tasks: Iterable[Any] = environment.tasks(split, **arguments)
        if not isinstance(tasks, Iterable) or isinstance(tasks, dict | str):
            raise UsageError(
                f'{environment.path}: tasks("{split}") returned {tasks!r:.60}. '
                "It must yield a dict for each task, or return a list of them."
            )
        # Copied, because a generator may fill in and yield the same dict again.
        return [dict(task) if isinstance(task, dict) else task for task in islice(tasks, MAX_TASKS + 1)]
    except Failure:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f'tasks("{split}") of {environment.name} failed. {describe_error(error)}') from error
    finally:
        random.setstate(state)


def _entry(task: Any, needs_prompt: bool) -> _Entry:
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
        return _Entry(task, content_hash, None)
    if problem := prompt_problem(prompt):
        raise ValueError(f"its prompt {problem}")
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if needs_prompt and not any(message["content"].strip() for message in messages):
        raise ValueError("its prompt is empty")
    return _Entry(task, content_hash, _hash([(m["role"], m["content"].strip()) for m in messages]))


def _hash(value: Any) -> bytes:
    return hashlib.sha256(_canonical(value).encode()).digest()
