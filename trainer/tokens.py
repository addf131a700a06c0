"""What passes between episodes and an engine: requests, samples and traces."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Request:
    ids: list[int]
    max_tokens: int
    seed: int
    prompt_length: int  # how many of the ids are the opening prompt, which a group has in common


@dataclass(frozen=True)
class Sample:
    ids: list[int]  # ends with the stop token, unless the reply was cut off
    log_probs: list[float]


@dataclass
class Trace:
    """One chat as the model saw it. It only grows."""

    ids: list[int] = field(default_factory=list)
    sampled: list[int] = field(default_factory=list)  # positions in ids that the model chose
    log_probs: list[float] = field(default_factory=list)  # the sampler's, one for each of those

    def add_reply(self, sample: Sample) -> None:
        self.sampled += range(len(self.ids), len(self.ids) + len(sample.ids))
        self.ids += sample.ids
        self.log_probs += sample.log_probs

    @property
    def inputs(self) -> list[int]:
        """The ids that must be run to predict every sampled one."""
        return self.ids[: self.sampled[-1]]
