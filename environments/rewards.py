"""The `@reward` decorator."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, overload


@dataclass(frozen=True)
class Reward:
    """A function of an episode, and its part in the total."""

    name: str
    fn: Callable[..., Any]
    weight: float
    precondition: bool

    def __call__(self, episode: Any) -> Any:
        return self.fn(episode)


@overload
def reward(fn: Callable[..., Any], /, *, weight: float = 1.0, precondition: bool = False) -> Reward: ...
@overload
def reward(*, weight: float = 1.0, precondition: bool = False) -> Callable[[Callable[..., Any]], Reward]: ...
def reward(
    fn: Callable[..., Any] | None = None, /, *, weight: float = 1.0, precondition: bool = False
) -> Any:
    """Mark a function, sync or async, that takes an episode and returns a number or a bool.

    The total is the weighted sum, so weight 0 makes a metric that is only logged. A precondition adds
    nothing, and makes the total 0 where it gives 0.
    """
    if not isinstance(weight, int | float) or not math.isfinite(weight):
        raise ValueError(f"a reward's weight must be a finite number, not {weight!r}")

    def mark(function: Callable[..., Any]) -> Reward:
        if not callable(function):
            raise TypeError(f"write @reward or @reward(weight=...), not @reward({function!r})")
        return Reward(getattr(function, "__name__", "reward"), function, float(weight), precondition)

    return mark if fn is None else mark(fn)
