"""Decoding with plain tensor operations, for a CPU and any device without CUDA graphs."""

import numpy as np
import torch
from torch import Tensor, nn

from ..draw import draw
from .cache import Cache
from .sampler import Wave
from .twin import run_tokens

STEPS_A_LAYOUT = 32


class DenseDecoder:
    """Rows whose text is the same so far pass through the model as one."""

    burst = 1

    def __init__(self, cache: Cache, head: nn.Module) -> None:
        self.cache = cache
        self.head = head
        self.layout: Layout | None = None

    def begin(self, wave: Wave) -> None:
        self.wave, self.layout = wave, None
        texts: dict[tuple[int, ...], int] = {}
        self.texts = np.array([texts.setdefault(tuple(request.ids), len(texts)) for request in wave.requests])

    def advance(self, rows: np.ndarray, step: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        wave, device = self.wave, self.cache.states.device
        if self.layout is None or not self.layout.suits(rows):
            self.end()
            self.layout = Layout(self.cache, wave, rows, step)
        _, first, source = np.unique(self.texts[rows], return_index=True, return_inverse=True)
        self.layout.next_step(rows, first, source)
        tokens, positions, sources, uniform = (
            torch.from_numpy(array).to(device)
            for array in (
                wave.tokens[rows[first], step],
                wave.starts[rows[first]] + step,
                source,
                wave.uniform[rows, step],
            )
        )
        logits = self.head(run_tokens(wave.twin, tokens, positions, self.layout.attend))
        chosen, log_probs = (
            tensor.cpu().numpy() for tensor in draw(logits, sources, uniform, wave.temperature)
        )
        self.texts[rows] = source * logits.shape[-1] + chosen
        return chosen[:, None], log_probs[:, None]

    def end(self) -> None:
        if self.layout is not None:
            self.layout.store()
        self.layout = None


class Layout:
    """A dense copy of the keys and values that some rows attend to, with room for a few more steps.

    A group's prompt stands once, so it is read once for all the group's rows. What follows it is each
    row's own, aligned on the right so that a step writes one column.
    """

    def __init__(self, cache: Cache, wave: Wave, rows: np.ndarray, step: int) -> None:
        self.cache, self.wave, self.rows, self.first_step = cache, wave, rows, step
        self.device = cache.states.device
        paths = [wave.paths[row][: wave.starts[row] + step] for row in rows]
        prompts = [tuple(wave.paths[row][: wave.requests[row].prompt_length - 1]) for row in rows]
        members: dict[tuple[int, ...], list[int]] = {}
        for index, prompt in enumerate(prompts):
            members.setdefault(prompt, []).append(index)
        self.shared: _Dense | None = None
        self.grid: Tensor | None = None
        self.seats: Tensor | None = None
        if len(members) < len(rows) and all(members):
            self.shared = _Dense(cache, [np.array(prompt) for prompt in members], 0)
            paths = [path[len(prompt) :] for path, prompt in zip(paths, prompts, strict=True)]
            self._seat(list(members.values()))
        self.room = min(STEPS_A_LAYOUT, wave.uniform.shape[1] - step)
        self.own = _Dense(cache, paths, self.room)
        self.first_column = self.own.mask.shape[-1] - self.room
        self.steps = 0

    def _seat(self, groups: list[list[int]]) -> None:
        """Seats the rows in a [groups, largest group] grid."""
        grid = np.zeros((len(groups), max(map(len, groups))), np.int64)
        seats = np.zeros(len(self.rows), np.int64)
        for index, group in enumerate(groups):
            grid[index, : len(group)] = group
            seats[group] = index * grid.shape[1] + np.arange(len(group))
        if grid.size != len(seats) or (seats != np.arange(len(seats))).any():
            self.grid, self.seats = self._index(grid.ravel()), self._index(seats)

    def suits(self, rows: np.ndarray) -> bool:
        return self.steps < self.room and len(rows) > 0.6 * len(self.rows)

    def next_step(self, rows: np.ndarray, first: np.ndarray, source: np.ndarray) -> None:
        """The model runs `rows[first]`, and each of `rows` takes the result that `source` names."""
        places = np.searchsorted(self.rows, rows)
        spread = np.zeros(len(self.rows), np.int64)
        spread[places] = source
        self.spread, self.pick = self._index(spread), self._index(places[first])
        self.column = self.first_column + self.steps
        self.own.mask[..., self.column] = 0
        self.steps += 1

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        own, shared = self.own, self.shared
        kv_heads, _, dim = key.shape
        own.keys[layer][:, :, self.column] = key.index_select(1, self.spread)
        own.values[layer][:, :, self.column] = value.index_select(1, self.spread)
        # [kv heads, rows, group, dim]
        query = (
            query.unflatten(0, (kv_heads, -1))
            .transpose(1, 2)
            .index_select(1, self.spread)
            .float()
            .mul_(scale)
        )
        scores = (query @ own.keys[layer].mT).add_(own.mask)
        if shared is None:
            output = scores.softmax(-1).to(value.dtype) @ own.values[layer]
        else:
            group = query.shape[2]
            on_prompt = (self._to_grid(query) @ shared.keys[layer].mT).add_(shared.mask)
            weights = torch.cat([scores, self._from_grid(on_prompt, group)], -1).softmax(-1).to(value.dtype)
            on_own, on_prompt = weights.split_with_sizes([scores.shape[-1], on_prompt.shape[-1]], -1)
            output = on_own.contiguous() @ own.values[layer]
            output += self._from_grid(self._to_grid(on_prompt) @ shared.values[layer], group)
        return output.transpose(0, 1).index_select(0, self.pick).view(len(self.pick), -1, dim)

    def _to_grid(self, by_row: Tensor) -> Tensor:
        assert self.shared
        seated = by_row if self.grid is None else by_row.index_select(1, self.grid)
        return seated.reshape(len(by_row), len(self.shared.mask), -1, by_row.shape[-1])

    def _from_grid(self, by_group: Tensor, group: int) -> Tensor:
        seated = by_group.view(len(by_group), -1, group, by_group.shape[-1])
        return seated if self.seats is None else seated.index_select(1, self.seats)

    def store(self) -> None:
        """Copies the steps taken to the cache."""
        wave = self.wave
        spans = [wave.paths[row][wave.starts[row] + self.first_step :][: self.steps] for row in self.rows]
        width = self.own.mask.shape[-1]
        cells = [index * width + self.first_column + np.arange(len(span)) for index, span in enumerate(spans)]
        slots, sources = self._index(np.concatenate(spans)), self._index(np.concatenate(cells))
        for states, *copies in zip(self.cache.states, self.own.keys, self.own.values, strict=True):
            for target, dense in zip(states, copies, strict=True):
                target[:, slots] = dense.flatten(1, 2).index_select(1, sources).to(target.dtype)

    def _index(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)


class _Dense:
    """For each layer, keys in fp32 and values, [kv heads, paths, columns, dim]."""

    def __init__(self, cache: Cache, paths: list[np.ndarray], room: int) -> None:
        end = max(map(len, paths))
        slots = np.zeros((len(paths), end + room), np.int64)
        mask = np.full(slots.shape, -np.inf, np.float32)
        for row, path in enumerate(paths):
            slots[row, end - len(path) : end] = path
            mask[row, end - len(path) : end] = 0
        index = torch.from_numpy(slots.ravel()).to(cache.states.device)
        self.mask = torch.from_numpy(mask[:, None]).to(index.device)
        self.keys = [
            keys.index_select(1, index).unflatten(1, slots.shape).float() for keys in cache.states[:, 0]
        ]
        self.values = [
            values.index_select(1, index).unflatten(1, slots.shape) for values in cache.states[:, 1]
        ]
