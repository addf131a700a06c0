"""Turns a group's rewards into the weight that each episode has in the update."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from .policy import Played
from .tokens import Trace


@dataclass(frozen=True)
class Example:
    traces: list[Trace]
    advantage: float

    @property
    def num_tokens(self) -> int:
        return sum(len(trace.sampled) for trace in self.traces)


def group_advantages(rewards: Sequence[float]) -> list[float]:
    """Reward less the group's mean. Dividing by the deviation as well would blow up tiny gaps."""
    if len(set(rewards)) <= 1:
        return [0.0] * len(rewards)  # exactly, whatever the mean rounds to
    mean = fmean(rewards)
    return [reward - mean for reward in rewards]


def make_examples(groups: Sequence[Sequence[Played]]) -> list[Example]:
    """Episodes with an error take no part, not even in their group's mean."""
    examples = []
    for group in groups:
        scored = [(p.traces, p.episode.reward) for p in group if p.episode.reward is not None and p.traces]
        advantages = group_advantages([reward for _, reward in scored])
        examples += [Example(traces, value) for (traces, _), value in zip(scored, advantages, strict=True)]
    return examples
