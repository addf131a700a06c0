"""What the trainer needs of a way to run the model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, Protocol

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from .tokens import Request, Sample, Trace


class Scores(NamedTuple):
    """Of each sampled token, in order."""

    log_probs: Tensor
    states: Tensor  # the last hidden state from which it was predicted, without gradient


class Engine(Protocol):
    """With `trained` false, each method runs the base model without the adapter."""

    shares_prefixes: bool
    token_budget: int
    cache_slots: int

    def sample(
        self, requests: Sequence[Request], temperature: float, trained: bool = True
    ) -> list[Sample]: ...

    def score(self, traces: Sequence[Trace], temperature: float, trained: bool = True) -> Scores:
        """One differentiable pass."""

    def begin_episodes(self) -> None:
        """Forgets cached prefixes, so that not even a batch's rounding depends on what came before it."""

    def begin_update(self) -> None:
        """The adapter is about to change, so whatever was kept for sampling is stale."""

    def release(self) -> None:
        """Frees the memory kept for sampling."""


def decoder_layers(model: nn.Module) -> list[nn.Module]:
    return [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]


@contextmanager
def recomputing(layers: Sequence[nn.Module]) -> Iterator[None]:
    """A forward pass in here keeps only these layers' inputs, and runs them again on the way back."""
    forwards = [layer.forward for layer in layers]
    for layer in layers:
        layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
    try:
        yield
    finally:
        for layer, forward in zip(layers, forwards, strict=True):
            layer.forward = forward
