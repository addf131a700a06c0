"""Samples replies in waves: as many requests as the cache holds are prefilled, then decoded together."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import nn

from ..draw import random_numbers
from ..tokens import Request, Sample
from .cache import Cache

MAX_ROWS = 512


@dataclass(frozen=True)
class Wave:
    """Rows being decoded. Step 0 runs the last token of each request, and step n the nth sampled one."""

    twin: nn.Module
    temperature: float
    requests: list[Request]
    paths: list[np.ndarray]  # the slot of each position that a row may reach
    starts: np.ndarray  # the position of step 0
    tokens: np.ndarray  # [rows, steps + 1], the input of each step
    uniform: np.ndarray  # [rows, steps]


class Decoder(Protocol):
    burst: int  # steps that it likes to take between two looks for finished rows

    def __init__(self, cache: Cache, head: nn.Module) -> None: ...

    def begin(self, wave: Wave) -> None: ...

    def advance(self, rows: np.ndarray, step: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Tokens and log-probs, [rows, count], of `count` steps from `step`."""

    def end(self) -> None:
        """Leaves all keys and values of the wave in the cache."""


class Sampler:
    def __init__(self, cache: Cache, decoder: Decoder, stop_ids: Collection[int]) -> None:
        self.cache = cache
        self.decoder = decoder
        self.stop_ids = np.array(sorted(stop_ids))

    def sample(
        self, twin: nn.Module, requests: Sequence[Request], temperature: float, budget: int
    ) -> list[Sample]:
        waiting = deque(requests)
        samples: list[Sample] = []
        while waiting:
            samples += self._decode(self._admit(twin, waiting, temperature, budget))
        return samples

    def _admit(self, twin: nn.Module, waiting: deque[Request], temperature: float, budget: int) -> Wave:
        cache = self.cache
        # Old prefixes are worth less than a full wave.
        if cache.tree.size + sum(request.max_tokens for request in waiting) > cache.limit or not self._fits(
            waiting[0]
        ):
            cache.forget()
        requests: list[Request] = []
        branches, paths = [], []
        while waiting and len(requests) < MAX_ROWS and (not requests or self._fits(waiting[0])):
            request = waiting.popleft()
            branch = cache.tree.add(request.ids[:-1])
            requests.append(request)
            branches.append(branch)
            paths.append(np.concatenate([branch.path, cache.tree.reserve(request.max_tokens)]))
        cache.prefill(twin, branches, budget)
        uniform = random_numbers(requests)
        tokens = np.zeros((len(requests), uniform.shape[1] + 1), np.int64)
        tokens[:, 0] = [request.ids[-1] for request in requests]
        starts = np.array([len(request.ids) - 1 for request in requests])
        return Wave(twin, temperature, requests, paths, starts, tokens, uniform)

    def _fits(self, request: Request) -> bool:
        tree = self.cache.tree
        return (
            tree.size + len(request.ids) - len(tree.known(request.ids)) + request.max_tokens
            <= self.cache.limit
        )

    def _decode(self, wave: Wave) -> list[Sample]:
        lengths = np.array([request.max_tokens for request in wave.requests])
        log_probs = np.zeros_like(wave.uniform)
        rows, step = np.arange(len(lengths)), 0
        self.decoder.begin(wave)
        while len(rows):
            count = min(self.decoder.burst, int(lengths[rows].min()) - step)
            tokens, log_probs[rows, step : step + count] = self.decoder.advance(rows, step, count)
            wave.tokens[rows, step + 1 : step + 1 + count] = tokens
            stops = np.isin(tokens, self.stop_ids)
            stopped = stops.any(1)
            lengths[rows[stopped]] = step + 1 + stops[stopped].argmax(1)
            step += count
            rows = rows[lengths[rows] > step]
        self.decoder.end()
        samples = []
        for row, (request, length) in enumerate(zip(wave.requests, lengths, strict=True)):
            sample = Sample(wave.tokens[row, 1 : length + 1].tolist(), log_probs[row, :length].tolist())
            seen = request.ids + sample.ids[:-1]
            self.cache.tree.record(seen, wave.paths[row][: len(seen)])
            samples.append(sample)
        return samples
