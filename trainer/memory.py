"""Running out of GPU memory halves the budgets and tries again."""

import gc
from collections.abc import Callable
from typing import TypeVar

import torch

from .engine import Engine

T = TypeVar("T")
LEAST_TOKENS = 16


def within_memory(engine: Engine, work: Callable[[], T], warn: Callable[[str], None]) -> T:
    while True:
        try:
            return work()
        except torch.OutOfMemoryError:
            if engine.token_budget <= LEAST_TOKENS:
                raise
        # Only here, past the handler, are the failed attempt's tensors free.
        engine.token_budget = max(LEAST_TOKENS, engine.token_budget // 2)
        engine.cache_slots = max(LEAST_TOKENS, engine.cache_slots // 2)
        engine.release()
        gc.collect()
        torch.cuda.empty_cache()
        warn("The device ran out of memory, so the token budget was halved. The gradient stays the same.")
