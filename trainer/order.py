"""The order in which train tasks are used. It depends only on the seed, so any step can be found again."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..environments.splits import Task


def batch_at(tasks: Sequence[Task], seed: str, index: int, size: int) -> list[Task]:
    """One batch of an endless stream that shuffles the tasks anew for each pass."""
    places = (divmod(place, len(tasks)) for place in range(index * size, (index + 1) * size))
    return [tasks[_shuffled(len(tasks), seed, epoch)[place]] for epoch, place in places]


@lru_cache(maxsize=2)
def _shuffled(size: int, seed: str, epoch: int) -> np.ndarray:
    return np.random.default_rng([epoch, *seed.encode()]).permutation(size)
