"""The tasks on which the trained model does better or worse than its baseline."""

import json
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import isclose
from pathlib import Path

from ...trainer.files import Json
from ...trainer.runs import Run
from ...trainer.tail import Tail, place_of
from ...trainer.transcripts import dialogue

SHOWN = 10  # of the gained, and of the lost


@dataclass
class Kind:
    count: int = 0
    first: list[Json] = field(default_factory=list)  # in task order: picked ones would flatter the run


@dataclass
class Changes:
    gained: Kind = field(default_factory=Kind)
    lost: Kind = field(default_factory=Kind)
    unchanged: int = 0
    unscored: int = 0


def changes_of(run: Run, result: Json) -> Changes | None:
    """None where the recorded episodes are not those from which the result was made."""
    changes, total, pairs = Changes(), 0.0, 0
    for pairs, (before, after) in enumerate(_pairs(run.path / "episodes.jsonl", result), 1):
        old, new = (_score(episode, result["metric"]) for episode in (before, after))
        if old is None or new is None:
            changes.unscored += 1
        elif old == new:
            changes.unchanged += 1
        else:
            total += new - old
            kind = changes.gained if new > old else changes.lost
            kind.count += 1
            if len(kind.first) < SHOWN:
                kind.first.append(_side_by_side(pairs, before, after))
    claimed = result["gain"] * (pairs - changes.unscored)
    return changes if pairs == result["tasks"] and isclose(total, claimed, abs_tol=1e-6) else None


def _pairs(path: Path, result: Json) -> Iterator[tuple[Json, Json]]:
    """A model may have been scored on a split more than once. The last time counts."""
    places = [(step, result["split"]) for step in (0, result["step"])]
    offsets: dict[tuple[int, str], deque[int]] = {place: deque(maxlen=result["tasks"]) for place in places}
    tail = Tail(path)
    for line in tail.lines():
        if (place := place_of(line)) in offsets:
            offsets[place].append(tail.offset)
    if not all(offsets.values()):
        return
    with path.open("rb") as file:

        def read(offset: int) -> Json:
            file.seek(offset)
            return dict(json.loads(file.readline()))

        for before, after in zip(offsets[places[0]], offsets[places[1]], strict=False):
            yield read(before), read(after)


def _score(episode: Json, metric: str) -> float | None:
    score: float | None = episode["reward"]
    return score if metric == "reward" or score is None else float(episode["rewards"]["correct"])


def _side_by_side(number: int, before: Json, after: Json) -> Json:
    # What both have in common is the prompt, with any worked examples in it.
    shared = 0
    for old, new in zip(before["messages"][:-1], after["messages"][:-1], strict=False):
        if old != new:
            break
        shared += 1
    return {
        "number": number,
        "prompt": dialogue(before["messages"][:shared]),
        "sides": {
            name: {"reply": dialogue(one["messages"][shared:]), "reward": one["reward"]}
            for name, one in (("Before", before), ("After", after))
        },
    }
