"""Keys and values of every token that the sampler has run, one slot for each node of a tree."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from .attention import tree_attention
from .tree import Branch, Tree, gather
from .twin import run_branches


class Cache:
    def __init__(self, empty: Tensor, limit: int) -> None:
        self.states = empty  # [layers, key or value, kv heads, slots, dim]
        self.limit = limit  # in slots; only a lone request may pass it
        self.tree = Tree()

    def forget(self) -> None:
        self.tree = Tree()

    def release(self) -> None:
        self.forget()
        self.states = self.states[:, :, :, :0].clone()

    def prefill(self, twin: nn.Module, branches: Sequence[Branch], budget: int) -> None:
        """Makes room for the whole tree, then fills the branches' slots, `budget` tokens at a time."""
        self._grow()
        for run in gather(branches, budget):
            self._fill(twin, run)

    def _fill(self, twin: nn.Module, branches: Sequence[Branch]) -> None:
        device = self.states.device
        slots = torch.from_numpy(np.concatenate([branch.nodes for branch in branches])).to(device)
        attention = tree_attention(branches, device, self.states.dtype)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            keys, values = self.states[layer]
            keys[:, slots], values[:, slots] = key, value
            return attention(query, keys, values, scale)

        run_branches(twin, branches, attend, device)

    def _grow(self) -> None:
        old = self.states
        layers, _, kv_heads, slots, dim = old.shape
        if self.tree.size > slots:
            # On a GPU each move costs the CUDA graphs, so moves are made rare.
            wanted = min(2 * self.tree.size, self.limit) if old.is_cuda else 0
            self.states = old.new_zeros(layers, 2, kv_heads, max(self.tree.size, wanted), dim)
            self.states[:, :, :, :slots] = old
